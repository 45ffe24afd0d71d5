"""From a rank's arguments to its job: the facts that all ranks must share, then the schedule and the plans."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._attention import read_arguments
from lacuna._kernels import begin
from lacuna._launch import WHOLE
from lacuna._library import lock
from lacuna._pattern import PatternLike
from lacuna._scripts import load_script
from lacuna.ring._group import Transport, bytes_of, digest
from lacuna.ring._passes import Job, rehearse
from lacuna.ring._schedule import HostInputs, Step, copy_to_host, schedule

# Larger inputs, such as a list of keys for each query, cost more to copy to the host than they could save.
_MOST_HOST_INPUT_BYTES = 16 << 20
_KEPT_SCHEDULES = 32

_schedules: OrderedDict[tuple[object, ...], tuple[Tensor, list[Step]]] = OrderedDict()


def _checksum(tensor: Tensor) -> int:
    """Of an input that stays on its device. It reads rows in blocks, so that it needs little memory."""
    rows, total = tensor.detach().reshape(-1, tensor.shape[-1] if tensor.ndim else 1), 0
    for block in rows.split(_MOST_HOST_INPUT_BYTES // rows.shape[1] + 1):
        weights = torch.arange(1, 2 * block.numel(), 2, device=block.device)
        total = total * 3 + (block.flatten().long() * weights).sum()
    return int(total)


class Request:
    """One rank's checked arguments. `q`, `k` and `v` are views as [batch, token, head, dim]."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, arguments: dict[str, Any]) -> None:
        self._source, self._parameters, operands, options = read_arguments(q, k, v, pattern, **arguments)
        if operands.places is not WHOLE or q.ndim != 4 or k.dtype is torch.float8_e4m3fn:
            raise ValueError(
                "a ring takes tensors of four dimensions, with no offsets, lengths or cache; "
                "for packed documents use the pattern 'documents'"
            )
        self.script = script = load_script(self._source, self._parameters)
        self.shape = begin(script, operands, options).shape
        self.head_first, self.options = options.head_first, options._replace(head_first=False)
        self.q, self.k, self.v = (x.transpose(1, 2) if self.head_first else x for x in operands[:3])
        self.inputs = {declared.name: operands.inputs[declared.name] for declared in script.inputs}
        self.seed = 0 if operands.seed is None else int(operands.seed)
        leaves = [name for name, x in self.inputs.items() if x.requires_grad and torch.is_grad_enabled()]
        if set(leaves) - {script.sinks}:
            raise ValueError(f"the inputs {leaves} require a gradient, but only sink logits get one; detach the others")
        self.with_backward = bool(leaves) or (torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v)))

        if sum(x.nbytes for x in self.inputs.values()) <= _MOST_HOST_INPUT_BYTES:
            self._on_host = copy_to_host(script, self.inputs, self.shape)
            sums = [digest(bytes_of(x)) for x in self._on_host.tensors]
        else:
            self._on_host, sums = HostInputs(), [_checksum(x) if x.numel() else 0 for x in self.inputs.values()]
        self._input_facts = {
            name: f"shape {list(x.shape)} with checksum {checksum:x}"
            for (name, x), checksum in zip(self.inputs.items(), sums, strict=True)
        }

    def facts(self) -> dict[str, object]:
        """What must be alike on all ranks, under the names that a message gives it."""
        shape = self.shape
        return {
            "the pattern": f"{self.script.hash[:16]} ({self.script.parameters or 'no parameters'})",
            "the dtype": self.q.dtype,
            "the batch": shape.batch,
            "the heads of q and k": (shape.heads, shape.kv_heads),
            "the dims of k and v": (shape.dim, shape.value_dim),
            "the scale": self.options.scale or shape.dim**-0.5,
            "the dropout": self.options.dropout,
            "whether gradients are needed": self.with_backward,
        } | {f"the input '{name}'": fact for name, fact in self._input_facts.items()}

    def job(self, ring: c.Ring, q_len: int, k_len: int, seed: int, transport: Transport) -> Job:
        """Given the whole lengths and the ring's seed. It compiles what is missing, and sends nothing."""
        shape, device, script = self.shape._replace(q_len=q_len, k_len=k_len), self.q.device, self.script
        if ring.sharding == c.STRIPED:
            script = load_script(self._source, f"{self._parameters} ring.stripes={ring.ranks}")
        # Sink logits change with every step of training, and move no key.
        data = [fact for name, fact in self._input_facts.items() if name != script.sinks]
        key = (script.hash, shape, bytes(ring), device, self.options, self.with_backward, *data)
        with lock:
            known = _schedules.get(key)
        stripes, steps = known or schedule(self.script, shape, self._on_host, ring, device)
        # Dropout hashes row numbers, which all striped shards share. The stripe, otherwise 0, tells them apart.
        seeds = stripes.long() + seed if self.options.dropout else None
        job = Job(script, shape, self.options, self.inputs, seeds, stripes, steps, transport)
        if not known and shape.batch * q_len * k_len:
            with torch.no_grad():
                rehearse(job, self.q, self.k, self.v, self.with_backward)
        with lock:
            _schedules[key] = stripes, steps
            _schedules.move_to_end(key)
            if len(_schedules) > _KEPT_SCHEDULES:
                _schedules.popitem(last=False)
        return job
