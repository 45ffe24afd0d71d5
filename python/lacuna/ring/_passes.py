"""One rank's forward and backward pass, with no autograd. Tensors here are [batch, token, head, dim]."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._kernels import Operands, Options, Results, begin, begin_backward
from lacuna._launch import WHOLE, Launch
from lacuna._merge import merge_into
from lacuna._plans import Shape
from lacuna._scripts import Script
from lacuna._tensors import describe, describe_lse, new_lse, new_rows
from lacuna.ring._group import Message, Transport
from lacuna.ring._schedule import Step, Transfer

_STRIPE_INPUT = "ring.stripe"


class Job(NamedTuple):
    """All that a rank's passes need besides q, k and v."""

    script: Script  # restated for the shards, if they are striped
    shape: Shape  # with the whole lengths, so that one plan serves every call
    options: Options
    inputs: Mapping[str, Tensor]
    seeds: Tensor | None  # of dropout, for each step
    stripes: Tensor  # the value of the input ring.stripe, for each step
    steps: list[Step]
    transport: Transport


def _rows(tensor: Tensor, rows: c.Range, start: int = 0) -> Tensor:
    """Rows of a shard, from a tensor that holds those from `start` on."""
    return tensor.narrow(1, rows.first - start, rows.end - rows.first)


def _new_sum(like: Tensor, dim: int, written: Iterable[c.Range]) -> Tensor:
    """Float32 rows that are zero, unless calls will write them all in place."""
    rows = new_rows(like, dim, torch.float32)
    return rows if sum(x.end - x.first for x in written) == like.shape[1] else rows.zero_()


def _new_query_sum(job: Job, q: Tensor, dim: int) -> Tensor:
    return _new_sum(q, dim, (call.queries for step in job.steps for call in step.calls if call.first_for_queries))


def _new_key_sum(step: Step, keys: Tensor, dim: int) -> Tensor:
    return _new_sum(keys, dim, (call.keys for call in step.calls if call.first_for_keys))


def _begin(job: Job, operation: int, step: Step, call: c.RingCall, q: Tensor, k: Tensor, v: Tensor) -> Launch:
    """Describes what a call reads. Only the first call for a row sees the sink logits, so that they count once."""
    inputs, start = dict(job.inputs), step.receive.span.start
    if len(job.script.inputs) > len(inputs):
        inputs[_STRIPE_INPUT] = job.stripes[step.number]
    if job.script.sinks and not call.first_for_queries:
        inputs[job.script.sinks] = torch.full_like(inputs[job.script.sinks], -math.inf)
    seed = None if job.seeds is None else job.seeds[step.number]
    pieces = _rows(q, call.queries), _rows(k, call.keys, start), _rows(v, call.keys, start)
    operands = Operands(*pieces, inputs, WHOLE, seed)
    launch = (begin if operation == c.ATTENTION else begin_backward)(job.script, operands, job.options)
    launch.shape, launch.options = job.shape, launch.options | c.FLOAT32_OUT
    queries, keys = launch.call.queries, launch.call.keys
    queries.total, queries.first = job.shape.q_len, call.query_first
    keys.total, keys.first = job.shape.k_len, call.key_first
    return launch


@contextmanager
def _travelling(job: Job, messages: list[Message]) -> Iterator[None]:
    """Takes the messages out of the list, and has them travel while the body runs."""
    started, messages[:] = list(messages), []
    wait = job.transport(started) if started else lambda: None
    yield
    wait()
    for message in started:
        if message.arrived:
            message.arrived(message.tensor)


def _visit(job: Job, k: Tensor, v: Tensor, messages: list[Message]) -> Iterator[tuple[Step, Tensor, Tensor]]:
    """Yields each step with the span of keys and values that it attends to, while the next step's are on their way.

    What the caller adds to `messages` travels during the following step. Keys and values travel side by side.
    """
    batch, _, kv_heads, dim = k.shape
    held = [k, v]

    def hold(transfer: Transfer, rows: Tensor) -> None:
        held[:] = transfer.spread(rows).split([dim, v.shape[-1]], -1)

    for index, step in enumerate(job.steps):
        for send, receive, _, _ in job.steps[index + 1 : index + 2]:
            if send.rows:
                rows = torch.cat([send.pick(k[:, send.span]), send.pick(v[:, send.span])], -1)
                messages.append(Message(send.peer, rows.contiguous()))
            if receive.rows:
                rows = k.new_empty(batch, receive.rows, kv_heads, dim + v.shape[-1])
                messages.append(Message(receive.peer, rows, functools.partial(hold, receive)))
        with _travelling(job, messages):
            yield step, held[0], held[1]
    with _travelling(job, messages):
        pass


def forward(job: Job, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The output, in float32, and its log-sum-exp."""
    out, lse = _new_query_sum(job, q, v.shape[-1]), new_lse(q)
    lse[:] = job.inputs[job.script.sinks] if job.script.sinks else -math.inf
    for step, keys, values in _visit(job, k, v, []):
        for call in step.calls:
            launch = _begin(job, c.ATTENTION, step, call, q, keys, values)
            total = part = _rows(out, call.queries), _rows(lse, call.queries)
            if not call.first_for_queries:
                part = new_rows(total[0], out.shape[-1], torch.float32), new_lse(total[0])
            launch.call.out, launch.call.lse = describe(part[0], False), describe_lse(part[1], False)
            launch.run(job.script, c.ATTENTION)
            if part is not total:
                merge_into(*total, *part, None, False)
    return out, lse


def _add_gradients(job: Job, launch: Launch, call: c.RingCall, results: Results, of_q: Tensor, of_kv: Tensor) -> None:
    """Given the final output and log-sum-exp, the calls' gradients simply add. `of_kv` has the call's keys only."""
    launch.call.out = launch.readable(_rows(results.out, call.queries))
    launch.call.grad_out = launch.readable(_rows(results.grad_out, call.queries))
    launch.call.lse = describe_lse(_rows(results.lse, call.queries), False)
    if results.grad_lse is not None:
        launch.call.grad_lse = describe_lse(_rows(results.grad_lse, call.queries), False)
    totals = (_rows(of_q, call.queries), call.first_for_queries), (of_kv, call.first_for_keys)
    parts = [total if is_first else new_rows(total, total.shape[-1], torch.float32) for total, is_first in totals]
    launch.call.grad_q = describe(parts[0], False)
    launch.call.grad_k, launch.call.grad_v = (describe(x, False) for x in parts[1].tensor_split([job.shape.dim], -1))
    launch.run(job.script, c.BACKWARD)
    for (total, is_first), part in zip(totals, parts, strict=True):
        if not is_first:
            total.add_(part)


def _sink_gradient(sinks: Tensor, results: Results) -> Tensor:
    """This rank's share. A sink is a key whose value is zero."""
    of_lse = -(results.out.float() * results.grad_out).sum(-1)
    if results.grad_lse is not None:
        of_lse += results.grad_lse
    weights = (sinks.float() - results.lse.masked_fill(results.lse.isneginf(), 0)).exp()
    return (weights * of_lse).sum((0, 1))


def backward(job: Job, q: Tensor, k: Tensor, v: Tensor, results: Results) -> list[Tensor]:
    """The gradients of q, k and v, then that of the sink logits if there are any; all in float32."""
    batch, _, kv_heads, dim = k.shape
    width = dim + v.shape[-1]
    of_q, of_own, messages = _new_query_sum(job, q, dim), _new_key_sum(job.steps[0], k, width), list[Message]()

    def add_returned(transfer: Transfer, rows: Tensor) -> None:
        of_own[:, transfer.span].add_(transfer.spread(rows))

    for step, keys, values in _visit(job, k, v, messages):
        send, receive = step.send, step.receive
        of_keys = _new_key_sum(step, keys, width) if receive.rows else of_own
        for call in step.calls:
            launch = _begin(job, c.BACKWARD, step, call, q, keys, values)
            _add_gradients(job, launch, call, results, of_q, _rows(of_keys, call.keys, receive.span.start))
        if receive.rows:
            messages.append(Message(receive.peer, receive.pick(of_keys).contiguous()))
        if send.rows:
            rows = of_q.new_empty(batch, send.rows, kv_heads, width)
            messages.append(Message(send.peer, rows, functools.partial(add_returned, send)))
    of_sinks = [_sink_gradient(job.inputs[job.script.sinks], results)] if job.script.sinks else []
    return [of_q, *of_own.tensor_split([dim], -1), *of_sinks]


def rehearse(job: Job, q: Tensor, k: Tensor, v: Tensor, with_backward: bool) -> None:
    """Runs each kernel on one row of zeros. What would fail in the ring, with other ranks waiting, fails here."""
    q, k, v = (x.new_zeros(x.shape[0], 1, *x.shape[2:]) for x in (q, k, v))
    row = c.Range(0, 1)
    job = job._replace(steps=[job.steps[0]._replace(calls=[c.RingCall(row, row)])])
    out, lse = forward(job, q, k, v)
    if with_backward:
        backward(job, q, k, v, Results(out.to(q.dtype), lse, out.to(q.dtype), None))
