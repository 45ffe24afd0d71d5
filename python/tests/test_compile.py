"""torch.compile, with no graph break."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import lacuna
from support import DIM, HEADS, KV_HEADS, SLIDING, WINDOW, assert_close, gradients, integers, qkv, random, reference


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()


def compiled(function, **options):
    """Traces forward and backward as Inductor would, but needs no C++ compiler."""
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def test_training_with_inputs_and_dynamic_lengths():
    def layer(q, k, v, sinks):
        return lacuna.attention(q * 2, k, v, "gpt_oss", window=WINDOW, sinks=sinks, scale=0.1, return_lse=True)

    traced = compiled(layer, dynamic=True)
    for index, length in enumerate((40, 55)):
        leaves = [*qkv(3, length, grad=True), random(HEADS, grad=True)]
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            actual, expected = traced(*leaves), layer(*leaves)
        assert all(map(torch.equal, actual, expected))
        assert_close(gradients(actual, leaves), gradients(expected, leaves))


def test_a_trace_of_real_tensors_holds_the_kernel():
    graph, tensors = make_fx(lambda q, k, v: lacuna.attention(q, k, v, SLIDING))(*qkv()), qkv()
    assert_close(graph(*tensors), reference(*tensors)[0])


def test_a_parameter_that_changes_is_compiled_in():
    q, k, v = qkv()
    traced = compiled(lambda window: lacuna.attention(q, k, v, lacuna.Pattern("sliding_window", window=window)))
    assert_close(traced(WINDOW), reference(q, k, v)[0])
    assert_close(traced(1), v.repeat_interleave(2, 1))


def test_append_packed_attention_and_merge():
    def step(q, k, v, cache_k, cache_v, lengths):
        cache = lacuna.Cache(lengths)
        lacuna.append(cache_k, cache_v, k, v, cache)
        part = lacuna.attention(q, cache_k, cache_v, SLIDING, cache=cache, return_lse=True)
        return lacuna.merge(*part, *part)[0]

    q, k, v = qkv(grad=False)
    caches = [random(2, KV_HEADS, 64, DIM) for _ in range(2)]
    out = compiled(step)(q.requires_grad_(), k, v, *caches, integers(40, 40))
    expected = reference(q, k, v)[0]
    assert torch.equal(caches[1][:, :, :40], v)
    assert_close(out, expected)
    assert_close(gradients(out, [q]), gradients(expected, [q]))


def test_the_operator_passes_pytorchs_own_checks():
    q, k, v = (x.transpose(1, 2).contiguous().transpose(1, 2).requires_grad_() for x in qkv())
    places, options = [None] * 7, (True, 0.0, 0.0, 0, None, 1.0, 1.0)
    arguments = (q, k, v, [random(HEADS, grad=True)], None, "gpt_oss", f"window={WINDOW}", "sinks", *places, *options)
    torch.library.opcheck(torch.ops.lacuna.attention.default, arguments)
