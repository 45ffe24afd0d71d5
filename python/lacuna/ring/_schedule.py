"""The C library's shards and schedules, in Python's terms."""

import json
from collections.abc import Mapping
from ctypes import POINTER, Array, byref, c_char_p
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._inputs import describe_inputs
from lacuna._launch import dtype_code
from lacuna._library import invoke, library
from lacuna._pattern import PatternLike, bind
from lacuna._plans import Shape
from lacuna._scripts import Script, Value, load_script

Sharding = Literal["contiguous", "zigzag", "striped"]  # in the order of lacuna_sharding


def ring_of(sharding: str, rank: int, ranks: int) -> c.Ring:
    """Reads the `sharding` argument."""
    if sharding not in get_args(Sharding):
        raise ValueError(f"sharding is {sharding!r}, but must be 'contiguous', 'zigzag' or 'striped'")
    return c.Ring(get_args(Sharding).index(sharding), ranks, rank)


def shard_of(ring: c.Ring, tokens: int) -> c.Shard:
    """The tokens that a rank holds."""
    if not 0 <= tokens <= c.MAX_LENGTH:
        raise ValueError(f"a sequence has from 0 to 2^30 tokens, not {tokens}")
    shard = c.Shard()
    invoke(library.lacuna_ring_shard, ring, tokens, shard)
    return shard


class Transfer:
    """The rows of a shard that travel between this rank and `peer`. Tensors have their rows along axis 1."""

    def __init__(self, given: c.RingTransfer, device: torch.device) -> None:
        ranges = given.ranges[: given.range_count]
        self.peer: int = given.peer
        self.rows: int = given.rows
        self.span = slice(ranges[0].first, ranges[-1].end) if ranges else slice(0, 0)  # of the shard, with the gaps
        self.has_gaps = len(ranges) > 1
        if self.has_gaps:
            firsts, ends = torch.tensor([(x.first, x.end) for x in ranges], device=device).T
            self._lengths = ends - firsts
            self._skipped = ends - self._lengths.cumsum(0) - self.span.start

    def _index(self) -> Tensor:
        """Where each row lies in the span. It is not kept: over all steps it could be as long as the sequence."""
        skipped: Tensor = self._skipped.repeat_interleave(self._lengths, output_size=self.rows)
        return skipped + torch.arange(self.rows, device=skipped.device)

    def pick(self, span: Tensor) -> Tensor:
        """The rows that travel."""
        return span.index_select(1, self._index()) if self.has_gaps else span

    def spread(self, rows: Tensor) -> Tensor:
        """The span, with zeros in its gaps."""
        if not self.has_gaps:
            return rows
        span = rows.new_zeros(rows.shape[0], self.span.stop - self.span.start, *rows.shape[2:])
        return span.index_copy_(1, self._index(), rows)


class Step(NamedTuple):
    """See lacuna_ring_step."""

    send: Transfer
    receive: Transfer
    number: int
    calls: list[c.RingCall]


class HostInputs(NamedTuple):
    """A pattern's inputs for the C library to read, and the tensors that they point into."""

    described: "Array[c.Input] | None" = None
    tensors: tuple[Tensor, ...] = ()


def copy_to_host(script: Script, inputs: Mapping[str, Tensor], shape: Shape) -> HostInputs:
    """Checks the inputs, and copies them in the types that the kernels read."""
    described, sizes = (
        (c.Input * c.MAX_INPUTS)(),
        {"batch": shape.batch, "head": shape.heads, "kv_head": shape.kv_heads},
    )
    copies = {name: tensor.detach().cpu() for name, tensor in inputs.items()}
    return HostInputs(described, tuple(describe_inputs(script.inputs, copies, sizes, torch.device("cpu"), described)))


def schedule(
    script: Script, shape: Shape, inputs: HostInputs, ring: c.Ring, device: torch.device
) -> tuple[Tensor, list[Step]]:
    """Each step's stripe, and the steps. `shape` has the whole lengths."""
    given, steps = POINTER(c.RingStep)(), []
    problem = shape.problem(c.ATTENTION, 0)
    invoke(library.lacuna_ring_schedule, script.handle, problem, inputs.described, ring, byref(given))
    try:
        is_empty = not shape.batch * shape.q_len * shape.k_len
        for number, step in enumerate([c.RingStep()] if is_empty else given[: ring.ranks]):
            calls = [c.RingCall.from_buffer_copy(call) for call in step.calls[: step.call_count]]
            steps.append(Step(Transfer(step.send, device), Transfer(step.receive, device), number, calls))
        return torch.tensor([step.stripe for step in given[: ring.ranks]], dtype=torch.int32, device=device), steps
    finally:
        library.lacuna_ring_schedule_free(given)


def explain(
    pattern: PatternLike,
    tokens: int,
    ranks: int,
    *,
    batch: int = 1,
    heads: int = 32,
    kv_heads: int | None = None,
    dim: int = 128,
    backward: bool = False,
    inputs: Mapping[str, Tensor] | None = None,
    **arguments: Tensor | Value,
) -> dict[str, Any]:
    """Each rank's work and traffic under each sharding, and the "best", as from `lacuna explain --ranks P --json`.

    Other keywords are the pattern's parameters and inputs. Inputs default to samples. It needs no GPU and no group.
    """
    if not 0 < tokens <= c.MAX_LENGTH:
        raise ValueError(f"tokens is {tokens}, but must be from 1 to 2^30")
    source, parameters, inputs = bind(pattern, arguments, inputs)
    script, text = load_script(source, parameters), c_char_p()
    shape = Shape(dtype_code(torch.bfloat16), heads, kv_heads or heads, dim, dim, 0, batch, tokens, tokens)
    on_host = copy_to_host(script, inputs, shape) if inputs else HostInputs()
    problem = shape.problem(c.BACKWARD if backward else c.ATTENTION, 0)
    invoke(library.lacuna_ring_explain, script.handle, problem, on_host.described, ranks, byref(text))
    try:
        return dict(json.loads(text.value or b""))
    finally:
        library.lacuna_free(text)
