"""Joining two results over different keys by their log-sum-exps."""

from typing import Any

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._inputs import Declaration
from lacuna._launch import Launch, dtype_code
from lacuna._plans import Shape
from lacuna._tensors import Layout, describe, describe_lse, extents, is_head_first, is_traced, new_lse, new_rows

_SINKS = (Declaration("sinks", c.INPUT_FLOATS, ("head",)),)


def merge_into(
    out: Tensor, lse: Tensor, other_out: Tensor, other_lse: Tensor, sinks: Tensor | None, head_first: bool
) -> None:
    """Folds the other result into `out` and `lse` in place, with no autograd. The caller sees that they match."""
    launch = Launch(out, head_first)
    batch, tokens, heads, dim = extents(out, head_first)
    launch.options = c.FLOAT32_OUT if out.dtype is torch.float32 else 0
    dtype = c.BF16 if launch.options else dtype_code(out.dtype)
    launch.shape = Shape(dtype, heads, heads, dim, dim, page_size=0, batch=batch, q_len=tokens, k_len=1)
    call = launch.call
    call.batch, call.heads, call.kv_heads, call.queries.capacity = batch, heads, heads, tokens
    call.out, call.other_out = describe(out, head_first), launch.readable(other_out)
    call.lse, call.other_lse = describe_lse(lse, head_first), describe_lse(other_lse, head_first)
    if sinks is not None:
        launch.set_inputs(_SINKS, {"sinks": sinks})
    launch.run(None, c.MERGE)


def _new_results(out: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return new_rows(out, out.shape[-1], out.dtype), new_lse(out)


def _merged(
    out_a: Tensor, lse_a: Tensor, out_b: Tensor, lse_b: Tensor, sinks: Tensor | None, head_first: bool
) -> tuple[Tensor, Tensor]:
    if lse_a.shape != lse_b.shape or lse_a.shape != out_a.shape[:-1] or out_a.shape != out_b.shape:
        shapes = [list(tensor.shape) for tensor in (out_a, lse_a, out_b, lse_b)]
        raise ValueError(f"the shapes are {shapes}, but the outputs must match, and each lse lacks their last axis")
    if out_a.dtype is not out_b.dtype or lse_a.dtype is not torch.float32 or lse_b.dtype is not torch.float32:
        raise TypeError("the outputs must have one dtype, and each lse must be torch.float32")
    if any(tensor.device != out_a.device for tensor in (lse_a, out_b, lse_b)):
        raise ValueError("the outputs and each lse must be on one device")
    out, lse = _new_results(out_a)
    merge_into(out.copy_(out_a), lse.copy_(lse_a), out_b, lse_b, sinks, head_first)
    return out, lse


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.head_first = inputs
    ctx.save_for_backward(*tensors, *output)


def _differentiate(ctx: Any, grad_out: Tensor, grad_lse: Tensor) -> tuple[Tensor | None, ...]:
    """Each part has the weight exp(its lse - lse). A sink is a part whose output is zero."""
    out_a, lse_a, out_b, lse_b, sinks, out, lse = ctx.saved_tensors
    grad_out, lse = grad_out.float(), lse.masked_fill(lse.isneginf(), 0)
    common = grad_lse - (grad_out * out).sum(-1)
    gradients: list[Tensor | None] = []
    for part_out, part_lse in ((out_a, lse_a), (out_b, lse_b)):
        weight = (part_lse - lse).exp()
        # A part with no keys may hold anything.
        of_lse = torch.where(weight > 0, weight * (common + (grad_out * part_out).sum(-1)), 0)
        gradients += [(grad_out * weight[..., None]).to(part_out.dtype), of_lse]
    if sinks is not None:
        head_axis = 1 if ctx.head_first else -1
        of_sinks = (sinks.float() - lse.movedim(head_axis, -1)).exp() * common.movedim(head_axis, -1)
        sinks = of_sinks.flatten(0, -2).sum(0).to(sinks.dtype)
    return *gradients, sinks, None


class _Merge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        output = _merged(*inputs)
        _save(ctx, inputs, output)
        return output

    backward = staticmethod(_differentiate)


_merge_operator = torch.library.custom_op("lacuna::merge", _merged, mutates_args=())
_merge_operator.register_fake(_new_results)
_merge_operator.register_autograd(_differentiate, setup_context=_save)


def merge(
    out_a: Tensor, lse_a: Tensor, out_b: Tensor, lse_b: Tensor, *, sinks: Tensor | None = None, layout: Layout = "bhtd"
) -> tuple[Tensor, Tensor]:
    """The output and log-sum-exp over the keys of both parts, which may be bf16, fp16 or float32.

    `sinks` has a logit for each head. It enters the softmax here, once, so the parts must not include it.
    """
    run = _merge_operator if is_traced(out_a) else _Merge.apply
    out, lse = run(out_a, lse_a, out_b, lse_b, sinks, is_head_first(layout))
    return out, lse
