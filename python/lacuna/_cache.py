"""Key-value caches: how their tokens are stored, and writing new ones."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._launch import Launch, Places
from lacuna._tensors import Layout, describe, has_usable_rows, is_head_first, is_traced, require_device


class Cache(NamedTuple):
    """How the tensors k and v store their tokens. It holds neither, so the layers of a model can share it.

    Attributes:
        lengths: [batch], the tokens of each sequence so far, the call's own included.
        page_table: [batch, pages] as in vLLM; or, with `page_starts`, flat as in FlashInfer. k and v then have
            pages in place of the batch.
        page_starts: [batch + 1], where each sequence's pages begin in a flat table.
        last_page_lengths: [batch], the tokens in each last page. With `page_starts`, it can replace `lengths`.
        rolling_keep: Makes the cache roll. This many first tokens stay, and the others wrap over the other slots.
        k_scale: What the values in an FP8 k are multiplied by.
        v_scale: The same for v.
    """

    lengths: Tensor | None = None
    page_table: Tensor | None = None
    page_starts: Tensor | None = None
    last_page_lengths: Tensor | None = None
    rolling_keep: int | None = None
    k_scale: float = 1.0
    v_scale: float = 1.0


def places_of(cache: Cache, q_offsets: Tensor | None, q_lengths: Tensor | None) -> Places:
    """Joins a cache's tensors with those of the queries."""
    return Places(q_offsets, None, q_lengths, cache.lengths, *cache[1:4])


def _append(k: Tensor, v: Tensor, new_k: Tensor, new_v: Tensor, *arguments: Any) -> None:
    *places, head_first, rolling_keep, k_scale, v_scale = arguments
    launch = Launch(new_k, head_first)
    launch.measure(new_k, k, v, Places(*places))
    require_device("new_v", new_v, launch.device)
    same_heads = launch.shape.heads == launch.shape.kv_heads
    if not same_heads or new_v.shape != (*new_k.shape[:-1], v.shape[-1]) or new_v.dtype is not new_k.dtype:
        raise ValueError(f"new_k {list(new_k.shape)} and new_v {list(new_v.shape)} must match each other and the cache")
    if not (has_usable_rows(k) and has_usable_rows(v)):
        raise ValueError("the rows of a cache must be contiguous and aligned to 16 bytes")
    call = launch.call
    call.k, call.v = describe(k, head_first), describe(v, head_first)
    call.new_k, call.new_v = launch.readable(new_k), launch.readable(new_v)
    launch.set_cache(rolling_keep, k_scale, v_scale)
    launch.options &= ~c.MIXED_BATCH
    launch.run(None, c.APPEND)


_append_operator = torch.library.custom_op(
    "lacuna::append",
    _append,
    mutates_args=("k", "v"),
    schema="(Tensor(a!) k, Tensor(b!) v, Tensor new_k, Tensor new_v, "
    + "".join(f"Tensor? {name}, " for name in Places._fields)
    + "bool head_first, int? rolling_keep, float k_scale, float v_scale) -> ()",
)


def append(
    k: Tensor,
    v: Tensor,
    new_k: Tensor,
    new_v: Tensor,
    cache: Cache,
    *,
    layout: Layout = "bhtd",
    q_offsets: Tensor | None = None,
    q_lengths: Tensor | None = None,
) -> None:
    """Writes new_k and new_v into k and v as each sequence's last tokens, so the cache's lengths must count them.

    The new tokens are laid out as the queries of `attention` are. An FP8 cache stores them divided by its scales.
    No gradient passes through a cache.
    """
    if cache.lengths is None and cache.page_starts is None:
        raise ValueError("the cache needs lengths, to say where the new tokens go")
    arguments = (*places_of(cache, q_offsets, q_lengths), is_head_first(layout), *cache[4:])
    if is_traced(new_k):
        _append_operator(k, v, new_k.detach(), new_v.detach(), *arguments)
    else:
        _append(k, v, new_k, new_v, *arguments)
        torch.autograd.graph.increment_version((k, v))
