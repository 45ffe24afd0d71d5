"""The forward pass: layouts, arguments, packed batches and errors."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import torch

import lacuna
from support import (
    DEVICE,
    DIM,
    DTYPE,
    HEADS,
    KV_HEADS,
    SLIDING,
    WINDOW,
    assert_close,
    integers,
    qkv,
    random,
    reference,
    run_python,
    sliding,
)


def test_a_name_a_file_text_and_an_object_are_one_pattern(tmp_path):
    q, k, v = qkv()
    assert_close(lacuna.attention(q, k, v, "sliding_window", window=WINDOW, return_lse=True), reference(q, k, v))
    text = "local w = param('w', 1) return function(q, k) return q - w < k and k <= q end"
    path = tmp_path / "my return 창.lua"
    path.write_text(text)
    expected, compiles = lacuna.attention(q, k, v, SLIDING), lacuna.compile_count()
    for pattern in (text, path, str(path), lacuna.Pattern(path)):
        assert torch.equal(lacuna.attention(q, k, v, pattern, w=WINDOW), expected)
    assert lacuna.compile_count() == compiles


@pytest.mark.parametrize("layout", ["bhtd", "bthd"])
def test_views_of_a_fused_tensor_are_not_copied(layout):
    fused = random(2, 50, HEADS + 2 * KV_HEADS, DIM)[:, :40]
    token_first = fused.split([HEADS, KV_HEADS, KV_HEADS], 2)
    head_first = [x.transpose(1, 2) for x in token_first]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as seen:
        results = lacuna.attention(
            *(head_first if layout == "bhtd" else token_first), SLIDING, layout=layout, scale=0.3, return_lse=True
        )
    operators = {event.name for event in seen.events() if event.name.startswith("aten::")}
    assert operators
    assert all("empty" in name for name in operators), operators
    results = results if layout == "bhtd" else [x.transpose(1, 2) for x in results]
    assert_close(results, reference(*head_first, scale=0.3))
    assert results[0].transpose(1, 2).is_contiguous()


def test_rows_that_are_strided_or_misaligned_are_copied():
    q, k, v = random(2, HEADS, DIM, 40).mT, random(2, KV_HEADS, 40, DIM + 1)[..., 1:], random(1, 1, 40, DIM)
    v = v.expand(2, KV_HEADS, -1, -1)
    assert_close(lacuna.attention(q, k, v, SLIDING), reference(q, k, v)[0])


@pytest.mark.parametrize(("batch", "queries", "keys"), [(2, 30, 70), (2, 30, 9), (2, 20, 0), (2, 0, 9), (0, 20, 20)])
def test_queries_are_aligned_with_the_end_of_the_keys(batch, queries, keys):
    q, k, v = qkv(batch, queries, keys)
    assert_close(lacuna.attention(q, k, v, SLIDING, return_lse=True), reference(q, k, v))


def test_bf16_with_a_narrower_v_and_a_float32_result():
    q, k, v = (x.bfloat16() for x in (random(1, 1, 40, 64), random(1, 1, 40, 64), random(1, 1, 40, 32)))
    out = lacuna.attention(q, k, v, SLIDING, out_dtype=torch.float32)
    assert out.dtype is torch.float32
    assert_close(out, reference(q, k, v)[0], tolerance=1e-2)


def test_packed_sequences_match_separate_ones_and_padding_is_zero():
    q, k, v = (x[0].transpose(0, 1) for x in qkv(1, 120))
    offsets = [0, 50, 50, 51, 110]
    out, lse = lacuna.attention(q, k, v, SLIDING, q_offsets=integers(*offsets).long(), return_lse=True)
    for first, end in pairwise(offsets):
        expected = reference(*(x[first:end].transpose(0, 1) for x in (q, k, v)))
        assert_close([x[first:end].transpose(0, 1) for x in (out, lse)], expected)
    assert not out[110:].any()


def test_lengths_cut_each_sequence():
    q, k, v = qkv(2, 30, 60)
    k[0, :, 45:] = v[0, :, 45:] = torch.nan
    out = lacuna.attention(q, k, v, SLIDING, q_lengths=integers(20, 30), k_lengths=integers(45, 60))
    assert_close(out[0, :, :20], reference(q[0, :, :20], k[0, :, :45], v[0, :, :45])[0])
    assert_close(out[1], reference(q[1], k[1], v[1])[0])
    assert not out[0, :, 20:].any()


def test_each_kind_of_input_reaches_the_kernel():
    text = """
        local first, flags, limits = input.scalar("first"), input.flags("global"), input.integers("limits")
        local blocks = input.blocks("blocks", { query_block = 8, key_block = 8, entries = 2, per = "kv_head" })
        local extra = input.mask("extra")
        return function(q, k)
          return k >= first.value and k <= limits[q] and (flags[k] or blocks:has(q, k) or extra:at(q, k))
        end"""
    q, k, v = qkv()
    first, limits = integers(3, 0, 11, 0)[::2], torch.randint(20, 40, (2, 40), device=DEVICE)
    flags, extra = torch.rand(40, device=DEVICE) < 0.1, torch.rand(2, 40, 40, device=DEVICE) < 0.05
    blocks = torch.randint(-1, 5, (2, 5, KV_HEADS, 2), device=DEVICE).transpose(1, 2)

    def visible(i, j):
        lists = blocks.repeat_interleave(HEADS // KV_HEADS, 1).repeat_interleave(8, 2)
        chosen = flags | (lists[..., None] == j // 8).any(-2) | extra[:, None]
        return (j >= first[:, None, None, None]) & (j <= limits[:, None, :, None]) & chosen

    inputs = {"global": flags.long()}
    out = lacuna.attention(q, k, v, text, first=first, limits=limits, blocks=blocks, extra=extra.mT.mT, inputs=inputs)
    assert_close(out, reference(q, k, v, visible)[0])


def test_autocast_casts_float32():
    q, k, v = qkv()
    with torch.autocast(DEVICE, DTYPE):
        out = lacuna.attention(q.float(), k.float(), v, SLIDING)
    assert torch.equal(out, lacuna.attention(q, k, v, SLIDING))


def test_500_lengths_take_few_compiles():
    q, k, v = qkv(1, 1, 500)
    compiles, plans = lacuna.compile_count(), len(lacuna.loaded_plans())
    for length in range(1, 501):
        out = lacuna.attention(q, k[:, :, :length], v[:, :, :length], SLIDING)
    assert_close(out, reference(q, k, v)[0])
    assert len(lacuna.loaded_plans()) - plans <= 2
    assert lacuna.compile_count() - compiles <= 4


def test_a_sequence_has_the_same_bits_in_any_batch():
    q, k, v = qkv(9, 40)
    whole = lacuna.attention(q, k, v, SLIDING, batch_invariant=True)
    assert torch.equal(lacuna.attention(q[3:4], k[3:4], v[3:4], SLIDING, batch_invariant=True), whole[3:4])


def test_fresh_threads_give_the_same_answer():
    q, k, v = qkv()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: lacuna.attention(q, k, v, SLIDING), range(4)))
    assert all(torch.equal(out, lacuna.attention(q, k, v, SLIDING)) for out in results)


def test_an_edited_file_is_compiled_again(tmp_path):
    q, k, v = qkv()
    path = tmp_path / "mine.lua"
    for text, visible in (("k <= q and q - k < 8", sliding), ("k <= q", torch.ge)):
        path.write_text(f"return function(q, k) return {text} end")
        assert_close(lacuna.attention(q, k, v, path), reference(q, k, v, visible)[0])


def test_cpu_tensors_are_refused_without_the_simulator():
    program = """
import torch, lacuna
try:
    lacuna.attention(*torch.zeros(3, 1, 1, 8, 32), "causal")
except ValueError as error:
    print(error)
"""
    assert "only on NVIDIA GPUs, but the tensors are on 'cpu'" in run_python("-c", program, LD_LIBRARY_PATH=None)


Q, K, V = qkv()
PACKED = [x[0].transpose(0, 1) for x in (Q, K, V)]


@pytest.mark.parametrize(
    ("tensors", "arguments", "error", "words"),
    [
        ((Q.float(), K.float(), V.float()), {}, TypeError, "must be torch.bfloat16 or torch.float16"),
        ((Q, K.bfloat16(), V), {}, TypeError, "must match q"),
        ((Q, K, V[:, :, :9]), {}, ValueError, "v needs k's other sizes"),
        ((Q[:, :3], K, V), {}, ValueError, "divisor of its heads"),
        ((Q, K[:1], V[:1]), {}, ValueError, "q holds 2 sequences, and k holds 1"),
        ((Q[0, 0], K, V), {}, ValueError, "needs four dimensions"),
        ((Q, K.to("meta"), V), {}, ValueError, "one device"),
        ((Q[..., :8], K[..., :8], V[..., :8]), {}, lacuna.LacunaError, "dim"),
        ((Q, K, V), {"layout": "bshd"}, ValueError, "layout"),
        ((Q, K, V), {"scale": 0.0}, ValueError, "must be positive"),
        ((Q, K, V), {"scale": torch.ones(())}, TypeError, "multiply q by it"),
        ((Q, K, None), {}, TypeError, "v must be a torch.Tensor, not NoneType"),
        ((Q, K, torch.cat([V, V], -1)), {}, ValueError, "not larger"),
        ((Q, *[K[:, :, :1].expand(-1, -1, 2**32 + 1, -1)] * 2), {}, ValueError, "at most 2.30 tokens"),
        ((Q, K, V), {"q_lengths": [3, 4]}, TypeError, "q_lengths must be a torch.Tensor, not list"),
        (PACKED, {"q_offsets": [0, 9]}, TypeError, "q_offsets must be a torch.Tensor"),
        ((Q, K, V), {"inputs": {"global": [0]}}, TypeError, "global must be a torch.Tensor"),
        ((Q, K, V), {"cache": K}, TypeError, "must be a lacuna.Cache"),
        ((Q, K, V), {"dropout": 1.0}, ValueError, "below 1"),
        ((Q, K, V), {"is_causal": True}, lacuna.LacunaError, "is_causal"),
        ((Q, K, V), {"sinks": Q}, ValueError, r"takes the inputs \[\]"),
        ((Q, K, V), {"k_lengths": integers(1, 2, 3)}, ValueError, r"must be \[2\]"),
        ((Q, K, V), {"k_lengths": integers(1, 2).float()}, TypeError, "integers"),
        ((Q, K, V), {"k_lengths": integers(1, 2).to("meta")}, ValueError, "k_lengths is on 'meta'"),
        ((Q, K, V), {"q_offsets": integers(0, 9)}, ValueError, "packed queries"),
        (PACKED, {}, ValueError, "packed queries"),
        (PACKED, {"q_offsets": integers(0, 9), "k_offsets": integers(0, 4, 9)}, ValueError, "k_offsets has shape"),
    ],
)
def test_bad_arguments_are_named(tensors, arguments, error, words):
    with pytest.raises(error, match=words):
        lacuna.attention(*tensors, SLIDING, **arguments)


@pytest.mark.parametrize(
    ("pattern", "inputs", "words"),
    [
        ("prefix_lm", {}, r"takes the inputs \['prefix'\]"),
        ("prefix_lm", {"prefix": integers(1, 2, 3)}, r"must be \[batch=2\]"),
        ("gpt_oss", {"sinks": random(HEADS + 1)}, r"must be \[head=4\]"),
        ("selected_blocks", {"blocks": integers(1)}, r"must be \[batch=2, kv_head=2, query, entry\]"),
    ],
)
def test_inputs_of_another_shape_are_refused(pattern, inputs, words):
    with pytest.raises(ValueError, match=words):
        lacuna.attention(Q, K, V, pattern, **inputs)
