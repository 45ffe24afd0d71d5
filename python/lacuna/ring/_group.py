"""Talking to the other ranks through torch.distributed: agreeing before a call, and transfers during it."""

import ctypes
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from lacuna._library import LacunaError

_TEXT_BYTES = 1 << 14  # of a rank's facts or error, which travel only when something is wrong
_TEXT_CHARACTERS = 120  # of a fact; JSON spends up to 12 bytes on each
_ERROR_CHARACTERS = 1000
_NUMBERS = 3


class Message(NamedTuple):
    """A contiguous tensor to send or, if there is a function to call on its arrival, to fill."""

    peer: int
    tensor: Tensor
    arrived: Callable[[Tensor], None] | None = None


# Starts messages, and returns the function that waits for them. Those between two ranks match in their order.
Transport = Callable[[Sequence[Message]], Callable[[], None]]


def bytes_of(tensor: Tensor) -> bytes:
    """The elements in order."""
    tensor = tensor.cpu().contiguous()
    return ctypes.string_at(tensor.data_ptr(), tensor.nbytes)


def digest(data: bytes) -> int:
    """A hash that is the same in every process, and fits a non-negative int64."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest(), "little")


@dataclass
class Claim:
    """What a rank tells the others."""

    facts: dict[str, object] = field(default_factory=dict)  # must be alike on all ranks
    numbers: Sequence[int] = ()  # its own
    of_all: list[list[int]] = field(default_factory=list)  # each rank's numbers, once all agree


def _difference(facts: Sequence[Mapping[str, str]]) -> str:
    return next(
        (
            f"the ranks disagree on {name}: rank 0 has {value}, and rank {rank} has {other.get(name)}"
            for name, value in facts[0].items()
            for rank, other in enumerate(facts)
            if other.get(name) != value
        ),
        "the ranks are in different calls",
    )


class Group:
    """A process group. `tensor` names this rank's GPU, if it is a tensor on one."""

    def __init__(self, group: dist.ProcessGroup | None, tensor: object = None) -> None:
        self._group, self.rank, self.ranks = group, dist.get_rank(group), dist.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is not in the group")
        # Gloo sends host memory only.
        self._device = torch.device("cuda" if "nccl" in dist.get_backend_config(group) else "cpu")
        if self._device.type == "cuda" and isinstance(tensor, Tensor) and tensor.is_cuda:
            self._device = tensor.device

    def all_gather(self, tensor: Tensor) -> Tensor:
        """Each rank's tensor along a new first axis. All have one shape."""
        gathered = torch.empty((self.ranks, *tensor.shape), dtype=tensor.dtype, device=self._device)
        dist.all_gather(list(gathered), tensor.to(self._device).contiguous(), self._group)
        return gathered.to(tensor.device)

    def _gather_json(self, value: object) -> list[dict[str, str]]:
        text = bytearray(json.dumps(value).encode().ljust(_TEXT_BYTES))
        return [json.loads(bytes_of(row)) for row in self.all_gather(torch.frombuffer(text, dtype=torch.uint8))]

    @contextmanager
    def agreement(self) -> Iterator[Claim]:
        """Raises on every rank if the body raises on any, or if their facts differ. No rank is left waiting."""
        claim, failure = Claim(), None
        try:
            yield claim
        except Exception as error:
            failure, claim = error, Claim()
        facts = {name: str(value) for name, value in claim.facts.items()}
        summary = [-1 if failure else digest(json.dumps(facts).encode()), *claim.numbers, *[0] * _NUMBERS]
        rows = self.all_gather(torch.tensor(summary[: 1 + _NUMBERS], device="cpu")).tolist()
        if all(row[0] == rows[0][0] >= 0 for row in rows):
            claim.of_all = [row[1:] for row in rows]
            return
        brief = {name: value[:_TEXT_CHARACTERS] for name, value in facts.items()}
        notes = self._gather_json({"error": f"{failure}"[:_ERROR_CHARACTERS]} if failure else brief)
        if failure:
            raise failure
        for rank, note in enumerate(notes):
            if "error" in note:
                raise LacunaError(f"rank {rank} failed: {note['error']}")
        raise LacunaError(_difference(notes))

    def start(self, messages: Sequence[Message]) -> Callable[[], None]:
        """The Transport. Under NCCL, waiting makes the current stream wait, and not the host."""
        operations = []
        for peer, tensor, arrived in messages:
            buffer = tensor.to(self._device)
            operations.append(
                dist.P2POp(dist.irecv if arrived else dist.isend, buffer, group=self._group, group_peer=peer)
            )
        return functools.partial(self._wait, messages, operations, dist.batch_isend_irecv(operations))

    @staticmethod
    def _wait(messages: Sequence[Message], operations: Sequence[dist.P2POp], requests: Sequence[dist.Work]) -> None:
        for request in requests:
            request.wait()
        for message, operation in zip(messages, operations, strict=True):
            if message.arrived and operation.tensor is not message.tensor:
                message.tensor.copy_(operation.tensor)
