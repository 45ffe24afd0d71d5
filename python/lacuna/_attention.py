"""lacuna.attention: reads its arguments, and takes the cheapest path that honours them."""

from collections.abc import Mapping
from typing import Any, Literal, overload

import torch
from torch import Tensor

from lacuna import _kernels
from lacuna import _structs as c
from lacuna._autograd import eager_attention, traced_attention
from lacuna._cache import Cache, places_of
from lacuna._kernels import Operands, Options
from lacuna._launch import WHOLE, Places
from lacuna._pattern import PatternLike, bind
from lacuna._scripts import Value, load_script
from lacuna._tensors import (
    Layout,
    autocast_dtype,
    is_head_first,
    is_traced,
    needs_derivative,
    read_scale,
    require_tensors,
)


def _autocast(q: Tensor, k: Tensor, v: Tensor, dtype: torch.dtype, is_cached: bool) -> tuple[Tensor, Tensor, Tensor]:
    """A cache is never copied: q takes its dtype, unless that is FP8."""
    if k.dtype is torch.float8_e4m3fn:
        return q.to(dtype), k, v
    return (q.to(k.dtype), k, v) if is_cached else (q.to(dtype), k.to(dtype), v.to(dtype))


def read_arguments(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    pattern: PatternLike,
    /,
    *,
    layout: Layout = "bhtd",
    scale: float | None = None,
    inputs: Mapping[str, Tensor] | None = None,
    dropout: float = 0.0,
    deterministic: bool = False,
    batch_invariant: bool = False,
    out_dtype: torch.dtype | None = None,
    q_offsets: Tensor | None = None,
    k_offsets: Tensor | None = None,
    q_lengths: Tensor | None = None,
    k_lengths: Tensor | None = None,
    cache: Cache | None = None,
    **arguments: Tensor | Value,
) -> tuple[str, str, Operands, Options]:
    """The keyword arguments that `attention` and `tune` share. Returns the pattern's source and parameters first."""
    source, parameters, inputs = bind(pattern, arguments, inputs)
    require_tensors(q=q, k=k, v=v)
    if cache is not None and not isinstance(cache, Cache):
        raise TypeError(f"cache must be a lacuna.Cache, not {type(cache).__name__}")
    if dtype := autocast_dtype(q):
        q, k, v = _autocast(q, k, v, dtype, cache is not None)
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout is {dropout}, but must be at least 0 and below 1")
    if out_dtype not in (None, torch.float32, q.dtype):
        raise TypeError(f"out_dtype is {out_dtype}, but must be torch.float32 or that of q")
    flags = c.FLOAT32_OUT if out_dtype is torch.float32 else 0
    flags |= (c.DETERMINISTIC if deterministic else 0) | (c.PINNED if batch_invariant else 0)

    places, storage = WHOLE, (None, 1.0, 1.0) if cache is None else (cache.rolling_keep, cache.k_scale, cache.v_scale)
    if cache is not None:
        if k_offsets is not None or k_lengths is not None:
            raise ValueError("a cache has its own lengths, in place of k_offsets and k_lengths")
        places = places_of(cache, q_offsets, q_lengths)
    elif q_offsets is not None or k_offsets is not None or q_lengths is not None or k_lengths is not None:
        places = Places(q_offsets, k_offsets, q_lengths, k_lengths)
    # Drawn on the device, so that it follows torch.manual_seed and checkpointing, and changes when a graph replays.
    seed = torch.randint(1 << 62, (1,), device=q.device) if dropout else None
    options = Options(is_head_first(layout), read_scale(scale), dropout, flags, *storage)
    return source, parameters, Operands(q, k, v, inputs, places, seed), options


@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, *, return_lse: Literal[False] = False, **arguments: Any
) -> Tensor: ...
@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, *, return_lse: Literal[True], **arguments: Any
) -> tuple[Tensor, Tensor]: ...
def attention(
    q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, *, return_lse: bool = False, **arguments: Any
) -> Tensor | tuple[Tensor, Tensor]:
    """Attention over the keys that a pattern leaves visible. Queries are aligned with the end of the keys.

    Args:
        q: bf16 or fp16, on a GPU. [token, head, dim] if it is packed; else see `layout`.
        k: Like q. Its heads divide those of q.
        v: Like k. Its dim may be smaller.
        pattern: A shipped name, the path of a Lua file, Lua text, or a Pattern.
        return_lse: Also return each row's log-sum-exp: float32, base e, in the output's shape less its last axis.
        **arguments: Those below; then the pattern's parameters, and as tensors its inputs.

    Keyword Args:
        layout: "bhtd" for [batch, head, token, dim], the default, or "bthd" for [batch, token, head, dim].
        scale: Multiplies q . k. The default is 1 / sqrt(dim).
        inputs: The pattern's inputs as a mapping, for names that cannot be keywords.
        dropout: The chance that a weight is dropped.
        deterministic: Gradients have the same bits on every run. torch.use_deterministic_algorithms also sets it.
        batch_invariant: A sequence's result has the same bits in any batch.
        out_dtype: torch.float32 for a result that will be merged.
        q_offsets: [batch + 1], the first row of each sequence in a packed q.
        k_offsets: The same for packed k and v. With as many keys as queries, the default is q_offsets.
        q_lengths: [batch], the queries in use. Other rows give zeros.
        k_lengths: [batch], the keys in use.
        cache: A Cache, if k and v are paged, rolling or FP8.
    """
    source, parameters, operands, options = read_arguments(q, k, v, pattern, **arguments)
    if is_traced(q):
        output = traced_attention(source, parameters, operands, options)
    elif needs_derivative(operands.q, operands.k, operands.v, *operands.inputs.values()):
        output = eager_attention(load_script(source, parameters), operands, options)
    elif return_lse:
        output = _kernels.forward_with_lse(load_script(source, parameters), operands, options)
    else:
        return _kernels.forward(load_script(source, parameters), operands, options, None)
    return output if return_lse else output[0]
