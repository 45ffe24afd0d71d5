"""Linear layers against their published definitions, written here in float64, and against Transformers."""

import itertools

import pytest
import torch
from torch.nn.functional import elu, silu, softplus

import lacuna
from support import DEVICE, DTYPE, integers, random

HEADS, GROUPS, DIM, VALUE_DIM, FEATURES = 2, 1, 16, 32, 32
LAYERS = ("linear", "performer", "retnet", "gla", "rwkv6", "mamba2", "mamba1")


def weights(*shape):
    return torch.randn(shape).to(DEVICE)


def gates(*shape):
    """Mostly weak, so that the state matters; now and then, strong enough to overflow any inverse."""
    gate = random(*shape) - 4
    return gate.masked_fill(torch.rand(shape).to(DEVICE) < 0.03, 60)


def make(layer, *tokens):
    """The tensors with a token axis, as [..., token, head, dim], and the other arguments."""
    rows = {name: random(*tokens, GROUPS, DIM) for name in "qk"} | {"v": random(*tokens, HEADS, VALUE_DIM)}
    if layer == "performer":
        return rows, {"projection": weights(FEATURES, DIM), "features": FEATURES}
    if layer == "gla":
        return rows | {"gate": -gates(*tokens, HEADS, DIM).float().exp()}, {}
    if layer == "rwkv6":
        return rows | {"gate": gates(*tokens, HEADS, DIM)}, {"u": weights(HEADS, DIM)}
    if layer == "mamba2":
        return rows | {"gate": gates(*tokens, HEADS)}, {name: weights(HEADS) for name in ("A_log", "dt_bias", "D")}
    if layer == "mamba1":
        rows |= {"gate": gates(*tokens, HEADS, VALUE_DIM), "out_gate": random(*tokens, HEADS, VALUE_DIM)}
        channels = HEADS * VALUE_DIM
        return rows, {"A_log": weights(channels, DIM), "dt_bias": weights(channels), "D": weights(channels)}
    return rows, {}


def run(layer, rows, rest, **arguments):
    return lacuna.linear_attention(layer=layer, layout="bthd", **rows, **rest, **arguments)


def favor(x, omega, axes):
    x = x * DIM**-0.25
    projected = x @ omega.T
    return ((projected - x.square().sum(-1, True) / 2 - projected.amax(axes, True)).exp() + 1e-6) / FEATURES**0.5


def definition(layer, rows, rest):
    """One sequence's output, and its state as [head, value, key]."""
    x = {name: value.double() for name, value in (rows | rest).items() if isinstance(value, torch.Tensor)}
    q, k, v = (x[name].repeat_interleave(HEADS // x[name].shape[1], 1) for name in "qkv")
    log_decay = v.new_zeros(len(v), HEADS, 1, 1)
    if layer == "linear":
        q, k = elu(q) + 1, elu(k) + 1
    elif layer == "performer":
        q, k = favor(q, x["projection"], -1), favor(k, x["projection"], (0, -1))
    elif layer == "retnet":
        q, log_decay = q / DIM**0.5, log_decay + (1 - 2.0 ** (-5 - torch.arange(HEADS).to(v)))[:, None, None].log()
    elif layer == "gla":
        q, log_decay = q / DIM**0.5, x["gate"][:, :, None]
    elif layer == "rwkv6":
        log_decay = -x["gate"].exp()[:, :, None]
    else:
        shape = (HEADS, 1 if layer == "mamba2" else VALUE_DIM)
        delta = softplus(x["gate"].view(-1, *shape) + x["dt_bias"].view(shape))
        v, log_decay = v * delta, -x["A_log"].view(*shape, -1).exp() * delta[..., None]

    state, out = v.new_zeros(HEADS, VALUE_DIM, k.shape[-1]), torch.zeros_like(v)
    for t in range(len(v)):
        term = v[t, :, :, None] * k[t, :, None]
        before, state = state, state * log_decay[t].exp() + term
        out[t] = ((before + x["u"][:, None] * term if layer == "rwkv6" else state) * q[t, :, None]).sum(-1)

    if layer in ("linear", "performer"):
        out /= (q * k.cumsum(0)).sum(-1, True) + (1e-6 if layer == "linear" else 0)
    elif layer.startswith("mamba"):
        out += x["D"].view(HEADS, -1) * x["v"]
    return out * silu(x["out_gate"]) if layer == "mamba1" else out, state


def assert_rows_close(actual, expected):
    """Within a few roundings of fp16 in all. A single row may lose more, where large terms cancel."""
    assert actual.shape == expected.shape
    error, size = (actual.double() - expected.double()).norm(dim=-1), expected.double().norm(dim=-1)
    assert error.norm() < 1.5e-3 * size.norm()
    assert (error / (size + size.median())).median() < 1e-3
    assert (error / (size + size.median())).max() < 3e-2


@pytest.mark.parametrize("layer", LAYERS)
def test_a_packed_batch_matches_the_definition(layer):
    starts = (0, 77, 77, 78, 411, 430)
    rows, rest = make(layer, starts[-1])
    out, state = run(layer, rows, rest, offsets=integers(*starts))
    for index, (first, end) in enumerate(itertools.pairwise(starts)):
        if first == end:
            assert not state[index].any()
            continue
        expected, expected_state = definition(layer, {name: x[first:end] for name, x in rows.items()}, rest)
        assert_rows_close(out[first:end], expected)
        if layer != "performer":  # its state is kept relative to the peak of its keys
            assert_rows_close(state[index, :, :VALUE_DIM], expected_state)


@pytest.mark.parametrize("layer", LAYERS)
def test_prefill_then_decoding_equals_one_long_prefill(layer):
    prompt, total = 70, 74
    rows, rest = make(layer, 2, total)
    rows["k"][:, -3] *= 3  # a new peak for Performer
    whole, whole_state = run(layer, rows, rest)
    out, state = run(layer, {name: x[:, :prompt] for name, x in rows.items()}, rest)
    for t in range(prompt, total):
        step, updated = run(
            layer, {name: x[:, t : t + 1] for name, x in rows.items()}, rest, state=state, in_place=True
        )
        assert updated is state
        out = torch.cat([out, step], 1)
    # By its definition, Performer's earlier rows change with the peak of later keys.
    first = -1 if layer == "performer" else 0
    assert_rows_close(out[:, first:], whole[:, first:])
    assert_rows_close(state, whole_state)
    assert any(plan.pattern.startswith(layer) and plan.variant.startswith("step") for plan in lacuna.loaded_plans())


def test_mamba2_matches_transformers():
    from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan

    rows, rest = make("mamba2", 2, 90)
    start = weights(2, HEADS, VALUE_DIM, DIM)
    x, dt, b, c = (rows[name].float() for name in ("v", "gate", "k", "q"))
    expected, expected_state = mamba2_chunk_scan(
        *(x, dt, -rest["A_log"].exp(), b, c, 32, rest["D"], rest["dt_bias"], start),
        dt_softplus=True,
        return_final_states=True,
    )
    out, state = run("mamba2", rows, rest, state=start)
    assert_rows_close(out, expected)
    assert_rows_close(state, expected_state)


def test_mamba1_matches_transformers():
    from transformers.models.mamba.modeling_mamba import mamba_selective_scan

    rows, rest = make("mamba1", 2, 90)
    x, dt, b, c, z = (rows[name].float().flatten(2).mT for name in ("v", "gate", "k", "q", "out_gate"))
    expected, expected_state = mamba_selective_scan(
        x, dt, -rest["A_log"].exp(), b, c, rest["D"], z, rest["dt_bias"], delta_softplus=True, return_last_state=True
    )
    out, state = run("mamba1", rows, rest)
    assert_rows_close(out.flatten(2), expected.mT)
    assert_rows_close(state.flatten(1, 2), expected_state)


def test_a_long_sum_may_outgrow_fp16():
    rows, rest = make("linear", 1, 200)
    rows["k"], rows["v"] = rows["k"].abs() * 40, rows["v"] + 30
    out, state = run("linear", rows, rest)
    assert state.max() > 2 * torch.finfo(DTYPE).max
    assert_rows_close(out[0], definition("linear", {name: x[0] for name, x in rows.items()}, rest)[0])


def test_heads_first_with_lengths():
    rows, rest = make("mamba2", 2, 90)
    swapped = {name: x.transpose(1, 2).contiguous() for name, x in rows.items()}
    out, state = lacuna.linear_attention(layer="mamba2", lengths=integers(90, 41), **swapped, **rest)
    expected, expected_state = definition("mamba2", {name: x[1, :41] for name, x in rows.items()}, rest)
    assert_rows_close(out[1, :, :41].transpose(0, 1), expected)
    assert_rows_close(state[1], expected_state)
    assert not out[1, :, 41:].any()


def test_linformer_is_dense_attention_over_mixed_keys():
    q, k, v = (random(2, heads, 70, 32) for heads in (4, 2, 2))
    e, f = (weights(24, 100).to(DTYPE) / 8 for _ in range(2))
    out, state = lacuna.linear_attention(q, k, v, "linformer", keys=24, E=e, F=f)
    keys, values = (w[:, :70].double() @ x.double().repeat_interleave(2, 1) for w, x in ((e, k), (f, v)))
    assert state is None
    assert_rows_close(out, (q.double() @ keys.mT / 32**0.5).softmax(-1) @ values)
    with pytest.raises(lacuna.LacunaError, match="'E' is 24 x 50, but this call needs at least 24 x 70"):
        lacuna.linear_attention(q, k, v, "linformer", keys=24, E=e[:, :50], F=f)


def test_torch_compile_takes_it_whole():
    rows, rest = make("mamba2", 2, 1)
    state = weights(2, HEADS, VALUE_DIM, DIM)
    expected, expected_state = run("mamba2", rows, rest, state=state)
    out, _ = torch.compile(run, fullgraph=True, backend="aot_eager")("mamba2", rows, rest, state=state, in_place=True)
    assert torch.equal(out, expected)
    assert torch.equal(state, expected_state)


def test_tuning_stores_a_choice():
    rows, rest = make("rwkv6", 1, 1)
    trials = lacuna.tune(pattern="rwkv6", layout="bthd", candidates=1, **rows, **rest)
    assert trials[0].operation == "linear"
    assert trials[0].failure is None


def test_autocast_casts_float32():
    rows, rest = make("retnet", 1, 4)
    expected = run("retnet", rows, rest)
    with torch.autocast(DEVICE, DTYPE):
        actual = run("retnet", {name: x.float() for name, x in rows.items()}, rest)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_asking_for_gradients_is_an_error():
    rows, rest = make("retnet", 1, 4)
    with pytest.raises(lacuna.LacunaError, match="no gradients"):
        lacuna.tune(pattern="retnet", backward=True, layout="bthd", **rows)
    rows["v"].requires_grad_()
    with pytest.raises(NotImplementedError, match="no gradients"):
        run("retnet", rows, rest)


def test_wrong_arguments_are_named():
    rows, rest = make("mamba2", 1, 4)
    for change, message in (
        ({"gate": None}, r"gate is missing, but this layer takes one of \[1, 4, 2\]"),
        ({"out_gate": rows["v"]}, "this layer takes none"),
        ({"D": weights(3)}, "1 for each of 2 heads"),
        ({"extra": weights(2)}, "takes the weights"),
        ({"state": weights(1, HEADS, DIM, VALUE_DIM)}, r"must be torch.float32 \[1, 2, 32, 16\]"),
        ({"v": rows["v"][:, :3]}, "k needs q's shape"),
        ({"in_place": True}, "needs a state"),
    ):
        with pytest.raises(ValueError, match=message):
            run("mamba2", rows | rest | change, {})
    with pytest.raises(ValueError, match=r"use lacuna\.attention"):
        run("causal", rows, {})
    with pytest.raises(ValueError, match=r"use lacuna\.linear_attention"):
        lacuna.attention(rows["v"], rows["v"], rows["v"], "retnet")
