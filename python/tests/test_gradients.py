"""The backward pass, dropout and merge."""

from itertools import pairwise

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import lacuna
from support import DEVICE, DIM, HEADS, SLIDING, WINDOW, assert_close, gradients, integers, qkv, random, reference


def test_gradients_of_the_output_and_the_log_sum_exp():
    leaves = qkv(2, 30, 50, grad=True)
    for used in (slice(0, 1), slice(1, 2), slice(0, 2)):
        actual = gradients(lacuna.attention(*leaves, SLIDING, return_lse=True)[used], leaves[:2])
        assert_close(actual, gradients(reference(*leaves)[used], leaves[:2]))


def test_a_fused_tensor_and_an_output_gradient_with_no_rows_of_its_own():
    fused = random(2, 40, 8, DIM, grad=True)
    q, k, v = fused.split([4, 2, 2], 2)
    actual = torch.autograd.grad(lacuna.attention(q, k, v, SLIDING, layout="bthd").sum(), fused)
    assert_close(actual, torch.autograd.grad(reference(*(x.transpose(1, 2) for x in (q, k, v)))[0].sum(), fused))


def test_packed_sequences_have_their_own_gradients_and_padding_has_none():
    leaves, offsets = qkv(1, 120, grad=True), [0, 50, 50, 51, 110]
    out = lacuna.attention(*(x[0].transpose(0, 1) for x in leaves), SLIDING, q_offsets=integers(*offsets))
    pieces = [reference(*(x[0, :, first:end] for x in leaves))[0] for first, end in pairwise(offsets)]
    expected = torch.cat([*pieces, pieces[0].new_zeros(HEADS, 10, DIM)], 1).transpose(0, 1)
    assert_close(gradients(out, leaves), gradients(expected, leaves))


def test_sink_logits_get_a_gradient_and_other_inputs_refuse_one():
    q, k, v = qkv()
    sinks = random(HEADS, grad=True)
    actual = gradients(lacuna.attention(q, k, v, "gpt_oss", window=WINDOW, sinks=sinks), [sinks])
    assert_close(actual, gradients(reference(q, k, v, sinks=sinks)[0], [sinks]), tolerance=1e-2)
    sloped = "local slopes = input.floats('slopes') return { score = function(s, q, k, h) return s * slopes[h] end }"
    with pytest.raises(ValueError, match="'slopes' requires a gradient"):
        lacuna.attention(q, k, v, sloped, slopes=sinks)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(2, 0, 1, 3).contiguous().permute(1, 2, 0, 3),
        lambda x: x[:1].expand_as(x),
        lambda x: x[:, :1].expand_as(x),
        lambda x: x[:, :, ::2],
        lambda x: x[:0],
        lambda x: x[:, :, :0],
    ],
    ids=["tokens first", "shared by the batch", "shared by the heads", "every other token", "no batch", "no tokens"],
)
def test_views_of_any_strides(view):
    leaves = qkv(grad=True)
    q, k, v = map(view, leaves)
    actual, expected = lacuna.attention(q, k, v, SLIDING), reference(q, k, v)[0]
    assert_close([actual, *gradients(actual, leaves)], [expected, *gradients(expected, leaves)], tolerance=1e-2)


def test_a_gradient_penalty_is_an_error_and_never_a_wrong_gradient():
    """The first derivative depends on `gain` through attention, and also beside it."""
    q, k, v = qkv(grad=True)
    gain = random(DIM, grad=True)
    (of_q,) = torch.autograd.grad(lacuna.attention(q * gain, k, v, SLIDING).sum(), q, create_graph=True)
    assert_close(of_q, torch.autograd.grad(reference(q * gain, k, v)[0].sum(), q)[0], tolerance=1e-2)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(of_q.square().sum(), gain)


def test_a_forward_mode_tangent_is_refused_and_never_dropped():
    q, k, v = qkv()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        lacuna.attention(q, k, forward_ad.make_dual(v, v), SLIDING)


def test_deterministic_mode_follows_pytorch():
    leaves = qkv(grad=True)
    asked = gradients(lacuna.attention(*leaves, SLIDING, deterministic=True), leaves)
    plans = lacuna.loaded_plans()
    torch.use_deterministic_algorithms(True)
    try:
        followed = gradients(lacuna.attention(*leaves, SLIDING), leaves)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, asked, followed))
    assert [plan.deterministic for plan in plans if plan.operation == "backward"].count(True) == 1
    assert lacuna.loaded_plans() == plans


def test_dropout_drops_the_same_weights_in_both_passes():
    q, k, v = leaves = qkv(2, DIM, grad=True)
    identity = torch.eye(DIM, device=DEVICE).to(v).expand_as(v)
    torch.manual_seed(5)
    kept = lacuna.attention(q, k, identity, SLIDING, dropout=0.25) != 0
    weights = reference(q, k, identity)[0]
    assert 0.7 < kept.sum() / (weights != 0).sum() < 0.8
    assert not torch.equal(lacuna.attention(q, k, identity, SLIDING, dropout=0.25) != 0, kept)

    torch.manual_seed(5)
    out = checkpoint(lambda *x: lacuna.attention(*x, SLIDING, dropout=0.25), *leaves, use_reentrant=False)
    expected = weights * kept / 0.75 @ v.double().repeat_interleave(2, 1)
    assert_close(out, expected)
    assert_close(gradients(out, leaves), gradients(expected, leaves), tolerance=8e-3)


def test_changing_offsets_before_the_backward_pass_is_an_error():
    leaves, lengths = qkv(grad=True), integers(30, 40)
    out = lacuna.attention(*leaves, SLIDING, k_lengths=lengths)
    lengths += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.parametrize("layout", ["bhtd", "bthd"])
def test_merged_parts_equal_the_whole_with_the_sink_counted_once(layout):
    sinks = random(HEADS, grad=True)
    q, k, v = qkv(grad=True)
    halves = [reference(q, k, v, lambda i, j, side=side: (j <= i) & (j // 20 == side)) for side in (0, 1)]
    parts = [x for out, lse in halves for x in (out.half(), lse.float())]
    parts[2] = parts[2].masked_fill(parts[3].isneginf()[..., None], torch.nan)  # A part with no keys may hold anything.
    swap = (lambda x: x) if layout == "bhtd" else (lambda x: x.transpose(1, 2))
    merged = [swap(x) for x in lacuna.merge(*map(swap, parts), sinks=sinks, layout=layout)]
    expected = reference(q, k, v, torch.ge, sinks=sinks)
    assert_close(merged, expected)
    assert_close(gradients(merged, [q, k, v, sinks]), gradients(expected, [q, k, v, sinks]), tolerance=1e-2)


def test_merging_two_empty_parts_gives_no_nan():
    out, lse = random(1, 2, 3, DIM, grad=True), torch.full((1, 2, 3), -torch.inf, device=DEVICE, requires_grad=True)
    merged, merged_lse = lacuna.merge(out, lse, out, lse)
    assert not merged.any()
    assert merged_lse.isneginf().all()
    assert not any(gradient.any() for gradient in gradients(merged, [out, lse]))
    with pytest.raises(ValueError, match="outputs must match"):
        lacuna.merge(out, lse, out[:, :1], lse)
