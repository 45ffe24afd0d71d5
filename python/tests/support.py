"""Tensors for the tests, and attention in float64 to compare with.

The tests share one dtype, head size and head ratio wherever they can, as each other one costs a compile.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lacuna

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE, HEADS, KV_HEADS, DIM, WINDOW = torch.float16, 4, 2, 32, 8
SLIDING = lacuna.Pattern("sliding_window", window=WINDOW)

simulator_only = pytest.mark.skipif(DEVICE == "cuda", reason="needs the simulator")


def random(*shape, grad=False):
    return torch.randn(shape).to(DEVICE, DTYPE).requires_grad_(grad)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def qkv(batch=2, queries=40, keys=None, grad=False):
    """[batch, head, token, dim]"""
    keys = queries if keys is None else keys
    return [random(batch, h, n, DIM, grad=grad) for h, n in ((HEADS, queries), (KV_HEADS, keys), (KV_HEADS, keys))]


def sliding(i, j):
    return (j <= i) & (i - j < WINDOW)


def reference(q, k, v, visible=sliding, scale=None, sinks=None):
    """The output and log-sum-exp for [..., head, token, dim]. `visible` takes a column of queries and a row of keys."""
    q, k, v = q.double(), *(x.double().repeat_interleave(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    keys = torch.arange(k.shape[-2], device=q.device)
    queries = torch.arange(k.shape[-2] - q.shape[-2], k.shape[-2], device=q.device)
    scores = (q @ k.mT * (scale or q.shape[-1] ** -0.5)).masked_fill(~visible(queries[:, None], keys), -torch.inf)
    total = scores.exp().sum(-1) + (0 if sinks is None else sinks.double().exp()[:, None])
    divisor = torch.where(total > 0, total, 1)
    return scores.exp() / divisor[..., None] @ v, torch.where(total > 0, divisor.log(), -torch.inf)


def assert_close(actual, expected, tolerance=4e-3):
    """A few units in the last place of fp16, for values near 1."""
    if isinstance(actual, torch.Tensor):
        actual, expected = [actual], [expected]
    for a, e in zip(actual, expected, strict=True):
        torch.testing.assert_close(a.double(), e.double(), atol=tolerance, rtol=tolerance)


def gradients(outputs, leaves):
    """Under seeded weights that fp16 holds exactly, so that equal outputs give equal gradients."""
    generator = torch.Generator().manual_seed(1)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
    weights = [torch.randn(x.shape, generator=generator).half().to(x) for x in outputs]
    return torch.autograd.grad(outputs, leaves, weights)


def run_python(*arguments, **environment):
    """Returns what another Python process prints. A value of None removes a variable."""
    merged = os.environ | {"PYTHONPATH": str(Path(lacuna.__file__).parents[1])} | environment
    kept = {name: value for name, value in merged.items() if value is not None}
    result = subprocess.run([sys.executable, *arguments], env=kept, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout
