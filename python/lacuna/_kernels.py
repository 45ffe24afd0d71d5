"""The forward and backward pass on real tensors, with no autograd and no tracing."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._launch import Launch, Places
from lacuna._scripts import Script
from lacuna._tensors import describe, describe_lse, new_lse, new_rows


class Options(NamedTuple):
    """A call's arguments other than tensors and the pattern."""

    head_first: bool = False
    scale: float = 0.0  # 0 means 1 / sqrt(dim)
    dropout: float = 0.0
    flags: int = 0  # of lacuna_problem.options: FLOAT32_OUT, DETERMINISTIC and PINNED
    rolling_keep: int | None = None
    k_scale: float = 1.0
    v_scale: float = 1.0


class Operands(NamedTuple):
    """A call's tensors."""

    q: Tensor
    k: Tensor
    v: Tensor
    inputs: Mapping[str, Tensor]
    places: Places
    seed: Tensor | None = None  # one int64, if there is dropout


def begin(script: Script, operands: Operands, options: Options) -> Launch:
    """Describes what both passes read."""
    q, k, v, inputs, places, seed = operands
    head_first, scale, dropout, flags, rolling_keep, k_scale, v_scale = options
    if script.is_layer:
        raise ValueError(f"'{script.name}' is a linear layer, not a mask; use lacuna.linear_attention")
    launch = Launch(q, head_first)
    launch.options = flags & ~c.DETERMINISTIC
    launch.measure(q, k, v, places)
    call = launch.call
    call.q, call.k, call.v, call.scale = launch.readable(q), launch.readable(k), launch.readable(v), scale
    if inputs or script.inputs:
        launch.set_inputs(script.inputs, inputs)
    if rolling_keep is not None or k_scale != 1 or v_scale != 1:
        launch.set_cache(rolling_keep, k_scale, v_scale)
    if seed is not None:
        call.dropout, call.dropout_seed = dropout, seed.data_ptr()
        launch.options |= c.DROPOUT
    return launch


def begin_backward(script: Script, operands: Operands, options: Options) -> Launch:
    """Like `begin`, with the options of the backward pass. Gradients take the dtype of q."""
    launch = begin(script, operands, options)
    if launch.shape.page_size or launch.options & (c.FP8_CACHE | c.ROLLING_CACHE):
        raise NotImplementedError("attention over a paged, rolling or FP8 cache has no backward pass")
    launch.options &= ~(c.FLOAT32_OUT | c.MIXED_BATCH)
    if options.flags & (c.DETERMINISTIC | c.PINNED) or torch.are_deterministic_algorithms_enabled():
        launch.options |= c.DETERMINISTIC
    return launch


def new_out(q: Tensor, v: Tensor, options: Options) -> Tensor:
    """The tensor that the forward pass fills."""
    return new_rows(q, v.shape[-1], torch.float32 if options.flags & c.FLOAT32_OUT else q.dtype)


def new_gradients(q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    """The tensors that the backward pass fills."""
    return [new_rows(tensor, tensor.shape[-1], q.dtype) for tensor in (q, k, v)]


def forward(script: Script, operands: Operands, options: Options, lse: Tensor | None) -> Tensor:
    """Returns the output, and fills `lse` if there is one."""
    launch = begin(script, operands, options)
    out = new_out(operands.q, operands.v, options)
    launch.call.out = describe(out, options.head_first)
    if lse is not None:
        launch.call.lse = describe_lse(lse, options.head_first)
    launch.run(script, c.ATTENTION)
    return out


def forward_with_lse(script: Script, operands: Operands, options: Options) -> tuple[Tensor, Tensor]:
    """Returns the output and its log-sum-exp."""
    lse = new_lse(operands.q)
    return forward(script, operands, options, lse), lse


class Results(NamedTuple):
    """What the forward pass gave, and the gradients that came back for it."""

    out: Tensor
    lse: Tensor
    grad_out: Tensor
    grad_lse: Tensor | None


def backward(script: Script, operands: Operands, options: Options, results: Results) -> list[Tensor]:
    """Returns the gradients of q, k and v, then that of the sink logits, in float32, if the pattern has them."""
    launch = begin_backward(script, operands, options)
    call, head_first, q = launch.call, options.head_first, operands.q
    call.out, call.grad_out = launch.readable(results.out.to(q.dtype)), launch.readable(results.grad_out.to(q.dtype))
    call.lse = describe_lse(results.lse, head_first)
    if results.grad_lse is not None:
        call.grad_lse = describe_lse(results.grad_lse, head_first)
    gradients = new_gradients(q, operands.k, operands.v)
    call.grad_q, call.grad_k, call.grad_v = (describe(gradient, head_first) for gradient in gradients)
    if script.sinks:
        gradients.append(q.new_zeros(call.heads, dtype=torch.float32))
        call.grad_sinks = gradients[-1].data_ptr()
    launch.run(script, c.BACKWARD)
    return gradients
