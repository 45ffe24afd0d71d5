"""Paged, rolling and FP8 caches, filled by `append`. Slots that hold no live token hold NaN."""

import pytest
import torch

import lacuna
from support import DEVICE, DIM, DTYPE, KV_HEADS, SLIDING, WINDOW, assert_close, integers, qkv, reference

PAGE = 16


def empty_cache(*shape, dtype=DTYPE):
    return torch.full((2, *shape, DIM), torch.nan, device=DEVICE).to(dtype).unbind()


def packed(tensor, first, end):
    return torch.cat([x[:, a:b] for x, a, b in zip(tensor, first, end, strict=True)], 1).transpose(0, 1)


def vllm(lengths):
    table = torch.stack([integers(7, 2, 5, -1), integers(0, 3, -1, -1), integers(6, 1, 4, -1)])
    return lacuna.Cache(integers(*lengths), page_table=table)


def flashinfer(lengths):
    table = vllm(lengths).page_table
    pages = [row[: -(-length // PAGE)] for row, length in zip(table, lengths, strict=True)]
    starts = integers(0, *map(len, pages)).cumsum(0)
    last = integers(*((length - 1) % PAGE + 1 for length in lengths))
    return lacuna.Cache(page_table=torch.cat(pages), page_starts=starts, last_page_lengths=last)


@pytest.mark.parametrize(("describe", "layout"), [(vllm, "bthd"), (flashinfer, "bhtd")])
def test_prefill_then_a_mixed_batch_in_pages(describe, layout):
    q, k, v = qkv(3, 45)
    cache_k, cache_v = empty_cache(8, *((PAGE, KV_HEADS) if layout == "bthd" else (KV_HEADS, PAGE)))
    expected = reference(q, k, v)[0]
    for first, end in (((0, 0, 0), (32, 20, 5)), ((32, 20, 5), (33, 21, 45))):
        where = {"layout": layout, "q_offsets": integers(0, *(integers(*end) - integers(*first))).cumsum(0)}
        lacuna.append(cache_k, cache_v, packed(k, first, end), packed(v, first, end), describe(end), **where)
        out = lacuna.attention(packed(q, first, end), cache_k, cache_v, SLIDING, cache=describe(end), **where)
        assert_close(out, packed(expected, first, end))


def test_decoding_through_a_rolling_fp8_cache():
    pattern = lacuna.Pattern("streaming", sinks=2, window=WINDOW)
    slots, keep = pattern.rolling_cache(queries=1)
    assert (slots, keep) == (2 + WINDOW, 2)
    q, k, v = qkv(2, 25)
    cache_k, cache_v = empty_cache(2, KV_HEADS, slots, dtype=torch.float8_e4m3fn)
    stored = [(x / scale).to(cache_k.dtype).double() * scale for x, scale in ((k, 0.5), (v, 0.25))]
    expected = reference(q, *stored, lambda i, j: (j <= i) & ((i - j < WINDOW) | (j < 2)))[0]
    for token in range(25):
        cache, now = lacuna.Cache(integers(token + 1, token + 1), rolling_keep=keep, k_scale=0.5, v_scale=0.25), [token]
        lacuna.append(cache_k, cache_v, k[:, :, now], v[:, :, now], cache)
        out = lacuna.attention(q[:, :, now].requires_grad_(), cache_k, cache_v, pattern, cache=cache)
        assert_close(out, expected[:, :, now])
    with pytest.raises(NotImplementedError, match="no backward pass"):
        out.sum().backward()


def test_a_rolling_cache_that_is_too_small_is_refused():
    q, k, v = qkv(2, 1, WINDOW - 1)
    with pytest.raises(lacuna.LacunaError, match="rolling"):
        lacuna.attention(q, k, v, SLIDING, cache=lacuna.Cache(integers(30, 30), rolling_keep=0))


def test_a_pattern_tells_which_keys_are_dead():
    assert lacuna.Pattern("streaming", sinks=4, window=100).dead_keys(1000) == range(4, 901)
    assert not lacuna.Pattern("causal").dead_keys(1000)
    with pytest.raises(ValueError, match="cannot use a rolling cache"):
        lacuna.Pattern("causal").rolling_cache()


def test_bad_caches_are_named():
    q, k, v = qkv(3, 1)
    cache_k, cache_v = empty_cache(8, KV_HEADS, PAGE)
    cache = vllm((1, 1, 1))
    with pytest.raises(ValueError, match=r"page_table has shape \[3, 4\], but must be \[2, pages\]"):
        lacuna.attention(q[:2], cache_k, cache_v, SLIDING, cache=cache._replace(lengths=integers(1, 1)))
    with pytest.raises(ValueError, match="must match each other and the cache"):
        lacuna.append(cache_k, cache_v, k, v[:2], cache)
    with pytest.raises(ValueError, match="must be contiguous"):
        lacuna.append(cache_k.mT.contiguous().mT, cache_v, k, v, cache)
    with pytest.raises(ValueError, match="needs lengths"):
        lacuna.append(cache_k, cache_v, k, v, lacuna.Cache())
