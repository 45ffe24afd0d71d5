"""The other implementations of a case: FlexAttention, cuDNN and FlashAttention-2 from PyTorch, and FlashAttention-3."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, flex_attention

from bench import machine
from bench.cases import Case
from bench.masks import Mask

# Takes q, k and v as [batch, token, head, dim].
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]

_BACKWARD_TILES = {f"bwd_BLOCK_{name}": 64 for name in ("M1", "N1", "M2", "N2")}
# FlexAttention gets its best of these: the mask's block size, and the kernel's options.
_FLEX_SETTINGS: dict[str, tuple[int, dict[str, int] | None]] = {
    "flex": (128, None),
    "flex-128x128": (128, {"fwd_BLOCK_M": 128, "fwd_BLOCK_N": 128, "fwd_num_warps": 8, "fwd_num_stages": 3}),
    "flex-64x64": (64, {"fwd_BLOCK_M": 64, "fwd_BLOCK_N": 64, "fwd_num_warps": 4, "fwd_num_stages": 3}),
}
_MOST_BLOCKS = 8192  # on a side of a block mask, which takes several bytes for each pair of blocks
_ROWS_AT_ONCE = 1024


def pairs_in_blocks(case: Case, mask: Mask, size: int) -> Tensor:
    """The visible pairs in each square, as [head, query block, key block]. One head stands for all that are alike."""
    tokens, device = case.tokens, machine.device()
    positions = torch.arange(tokens, dtype=torch.int32, device=device)
    shape = case.heads if mask.per_head else 1, -(-case.q_len // size), -(-tokens // size)
    pairs = torch.zeros(shape, dtype=torch.int32, device=device)
    left, right = (tokens if bound < 0 else bound for bound in mask.window or (-1, -1))
    for head in range(len(pairs)):
        for row in range(0, case.q_len, _ROWS_AT_ONCE):
            first = tokens - case.q_len + row
            column = max(first - left, 0) // size
            q, k = positions[first : first + _ROWS_AT_ONCE], positions[column * size : first + _ROWS_AT_ONCE + right]
            seen = torch.nn.functional.pad(
                mask.count(head, q[:, None], k[None]) > 0, (0, -len(k) % size, 0, -len(q) % size)
            )
            sums = seen.view(len(seen) // size, size, -1, size).sum((1, 3), dtype=torch.int32)
            pairs[head, row // size :][: len(sums), column : column + sums.shape[1]] = sums
    return pairs


def block_mask(case: Case, mask: Mask, size: int) -> BlockMask:
    """What create_block_mask gives, without its minutes of compiling or its memory for every pair."""

    def listed(blocks: Tensor) -> tuple[Tensor, Tensor]:
        return blocks.sum(-1).int(), blocks.int().argsort(dim=-1, descending=True, stable=True).int()

    pairs, count = pairs_in_blocks(case, mask, size)[None], mask.count
    full = pairs == size * size
    return BlockMask.from_kv_blocks(
        *listed((pairs > 0) & ~full),
        *listed(full),
        BLOCK_SIZE=size,
        mask_mod=lambda b, h, q, k: count(h, q, k) > 0,
        seq_lengths=(case.tokens, case.tokens),
    )


def _heads_first(function: Callable[..., Any]) -> Attention:
    return lambda q, k, v: function(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)


def _flex(case: Case, mask: Mask) -> dict[str, Attention]:
    """Building the block mask is not timed. On a CPU only the uncompiled forward pass is quick enough."""
    if case.queries or (case.backward and machine.is_simulated()):
        return {}
    count, score = mask.count, mask.score

    def score_mod(s: Tensor, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return score(s) if score else s + count(h, q, k).clamp(min=1).float().log()

    flex = flex_attention if machine.is_simulated() else torch.compile(flex_attention, dynamic=False, fullgraph=True)
    flex = partial(flex, score_mod=score_mod if score or mask.repeats_keys else None)
    masks = {size: block_mask(case, mask, size) for size in (64, 128) if case.tokens <= size * _MOST_BLOCKS}
    found, grouped = {}, case.heads != case.kv_heads
    for name, (size, options) in _FLEX_SETTINGS.items():
        if size in masks and not (options and machine.is_simulated()):
            options = options | _BACKWARD_TILES if options and case.backward and size == 64 else options
            found[name] = _heads_first(
                partial(flex, block_mask=masks[size], enable_gqa=grouped, kernel_options=options)
            )
    return found


def _cudnn(q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> Tensor:
    with sdpa_kernel(SDPBackend.MATH if machine.is_simulated() else SDPBackend.CUDNN_ATTENTION):
        grouped = q.shape[1] != k.shape[1]
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal, enable_gqa=grouped)


def flash2(q: Tensor, k: Tensor, v: Tensor, window: tuple[int, int], packing: tuple[Tensor, int] | None) -> Tensor:
    """`packing` is the offsets of documents, and the longest one's length."""
    forward = partial(torch.ops.aten._flash_attention_forward, window_size_left=window[0], window_size_right=window[1])
    if packing is None:
        return forward(q, k, v, None, None, q.shape[1], k.shape[1], 0.0, window[1] == 0, False)[0]  # type: ignore[no-any-return]
    offsets, longest = packing
    packed = (x.squeeze(0) for x in (q, k, v))
    return forward(*packed, offsets, offsets, longest, longest, 0.0, window[1] == 0, False)[0].unsqueeze(0)  # type: ignore[no-any-return]


def _flash3(q: Tensor, k: Tensor, v: Tensor, window: tuple[int, int], packing: tuple[Tensor, int] | None) -> Tensor:
    module = importlib.import_module("flash_attn_interface")
    if packing is None:
        result = module.flash_attn_func(q, k, v, causal=window[1] == 0, window_size=window)
    else:
        offsets, longest = packing
        packed = (x.squeeze(0) for x in (q, k, v))
        result = module.flash_attn_varlen_func(*packed, offsets, offsets, longest, longest, causal=window[1] == 0)
    out: Tensor = result[0] if isinstance(result, tuple) else result  # Early releases add the log-sum-exp.
    return out.view(q.shape)


def peers_for(case: Case, mask: Mask) -> dict[str, Attention]:
    """Those that can express the case. They read contiguous keys, even where Lacuna reads pages."""
    found, window, packing = _flex(case, mask), mask.window, None
    if (offsets := mask.inputs.get("documents")) is not None:
        window, packing = (-1, 0), (offsets, int(offsets.diff().max()))
    if window is None or mask.score:
        return found
    if case.q_len == 1 and window[0] < 0:
        window = -1, -1  # the same keys, by a faster path
    # Its causal mask aligns the queries with the first keys.
    if not packing and (window == (-1, -1) or (window == (-1, 0) and not case.queries)):
        found["cudnn"] = _heads_first(partial(_cudnn, is_causal=window[1] == 0))
    if not machine.is_simulated():
        found["fa2"] = partial(flash2, window=window, packing=packing)
        if importlib.util.find_spec("flash_attn_interface"):
            found["fa3"] = partial(_flash3, window=window, packing=packing)
    return found
