"""What each rank of test_ring.py runs under torchrun. Each check prints its name once every rank has passed it."""

import contextlib
import fcntl
import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist

import lacuna
from lacuna import ring
from support import DIM, HEADS, SLIDING, WINDOW, assert_close, integers, qkv, random, reference, sliding

spec = importlib.util.spec_from_file_location("example", Path(__file__).parents[1] / "examples" / "ring.py")
example = importlib.util.module_from_spec(spec)
spec.loader.exec_module(example)


def compare(pattern, sharding, whole, visible=sliding, layout="bhtd", group=None, **inputs):
    """The output, the log-sum-exp and the gradients through both, against float64."""
    where = {"sharding": sharding, "group": group}
    turn = (lambda x: x) if layout == "bhtd" else (lambda x: x.transpose(1, 2))
    leaves = [*whole, *(x for x in inputs.values() if x.requires_grad)]
    expected = reference(*whole, visible, sinks=inputs.get("sinks"))
    weights = [random(*x.shape) for x in expected]
    shards = [turn(ring.shard(x, 2, **where)) for x in whole]
    results = [
        turn(x) for x in lacuna.ring_attention(*shards, pattern, layout=layout, return_lse=True, **where, **inputs)
    ]
    assert_close([ring.gather(x, 2, **where) for x in results], expected)
    own = torch.autograd.grad(
        results, leaves, [ring.shard(w, 2, **where).to(x) for w, x in zip(weights, results, strict=True)]
    )
    sums = [x.float().cpu() if dist.get_backend() == "gloo" else x.float() for x in own]
    for x in sums:
        dist.all_reduce(x, group=group)
    wanted = torch.autograd.grad(expected, leaves, [x.double() for x in weights])
    assert_close([x.cpu() for x in sums], [x.cpu() for x in wanted], tolerance=1e-2)


def check_windows_in_each_sharding():
    for sharding in ("contiguous", "zigzag", "striped"):
        compare(SLIDING, sharding, qkv(2, 37, grad=True))


def check_empty_ranks_and_unequal_lengths():
    for sharding in ("zigzag", "striped"):
        compare(SLIDING, sharding, qkv(1, 2, grad=True))
        compare(SLIDING, sharding, qkv(1, 11, 29, grad=True), layout="bthd")
    compare(SLIDING, "contiguous", qkv(1, 29, 11, grad=True))
    assert lacuna.ring_attention(*qkv(1, 0), SLIDING).shape == (1, HEADS, 0, DIM)


def check_sink_logits_and_gaps():
    """Rank 1 gets the first keys and the halo from rank 0, with a gap between them."""
    pattern = """local first = input.scalar("first")
        local function mask(q, k) return k <= q and (q - k < 8 or k < first.value) end
        return { mask = mask, sinks = input.floats("sinks") }"""
    sinks = random(HEADS).float().requires_grad_()
    with watched_transfers() as sent:
        compare(
            pattern,
            "contiguous",
            qkv(1, 90, grad=True),
            lambda i, j: sliding(i, j) | (j <= i) & (j < 3),
            first=integers(3),
            sinks=sinks,
        )
    if dist.get_rank() == 0:
        assert sent[:2] == [(1, 3 + WINDOW - 1), (2, 3)]


@contextlib.contextmanager
def watched_transfers():
    """Yields the receiver and the rows of each message that this rank sends."""
    sent, start = [], dist.batch_isend_irecv

    def watch(operations):
        sent.extend((x.peer, x.tensor.shape[1]) for x in operations if x.op is dist.isend)
        return start(operations)

    with mock.patch.object(dist, "batch_isend_irecv", watch):
        yield sent


def check_a_window_sends_only_its_halo():
    for tokens in (10, 40):
        with watched_transfers() as sent:
            lacuna.ring_attention(*qkv(1, tokens), SLIDING)
        assert sent == [(dist.get_rank() + 1, WINDOW - 1)][: dist.get_rank() < 2]


def check_a_subgroup():
    group, whole = dist.new_group([0, 2]), qkv(1, 21, grad=True)
    if dist.get_rank() != 1:
        compare(SLIDING, "zigzag", whole, group=group)


def check_dropout():
    """With one seed, the ring drops the weights that one process drops."""
    whole = qkv(1, 30)
    torch.manual_seed(5)
    expected = lacuna.attention(*whole, SLIDING, dropout=0.3, out_dtype=torch.float32)
    torch.manual_seed(5 + dist.get_rank())
    out = lacuna.ring_attention(*(ring.shard(x, 2) for x in whole), SLIDING, dropout=0.3, out_dtype=torch.float32)
    assert out.dtype is torch.float32
    assert_close(ring.gather(out, 2), expected)


def check_a_second_derivative_is_an_error():
    q, k, v = (ring.shard(x, 2) for x in qkv(2, 37, grad=True))
    (of_k,) = torch.autograd.grad(lacuna.ring_attention(q, k, v, SLIDING).sum(), k, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(of_k.sum(), q)


def check_positions():
    for sharding in ("contiguous", "zigzag", "striped"):
        for tokens in (1, 11):
            held = ring.positions(tokens, sharding=sharding)
            assert torch.equal(held, ring.shard(torch.arange(tokens), -1, sharding=sharding))
            assert ring.gather(held, 0, sharding=sharding).tolist() == list(range(tokens))


def refuse(words, usual=None, **odd):
    """Rank 1 differs in the `odd` arguments."""
    arguments = dict(zip("qkv", qkv(1, 8), strict=True)) | {"pattern": SLIDING} | (usual or {})
    with pytest.raises((lacuna.LacunaError, ValueError, TypeError), match=words):
        lacuna.ring_attention(**(arguments | odd if dist.get_rank() == 1 else arguments))


def check_disagreements_raise_on_every_rank():
    q, k, v = qkv(1, 8)
    refuse("disagree on the pattern", pattern="causal")
    refuse(r"rank 0 has .*window=8.*rank 1 has .*window=9", pattern="sliding_window", window=9)
    refuse("disagree on the sharding", sharding="zigzag")
    refuse("disagree on the heads", k=k[:, :1], v=v[:, :1])
    refuse("disagree on the dtype", q=q.bfloat16(), k=k.bfloat16(), v=v.bfloat16())
    refuse("disagree on the scale", scale=0.5)
    refuse("whether gradients are needed", q=q.clone().requires_grad_())
    refuse(r"hold \[8, 5, 8\] tokens of q", q=q[:, :, :5])
    refuse(
        "the input 'documents'", {"pattern": "documents", "documents": integers(0, 9, 24)}, documents=integers(0, 8, 24)
    )
    with mock.patch("lacuna.ring._job._MOST_HOST_INPUT_BYTES", 0):
        refuse(
            "the input 'documents'",
            {"pattern": "documents", "documents": integers(0, 9, 24)},
            documents=integers(0, 8, 24),
        )
    with pytest.raises(lacuna.LacunaError, match="disagree on the other sizes"):
        ring.gather(torch.zeros(2, 1 + dist.get_rank()), 0)


def check_one_wrong_rank_raises_on_every_rank():
    refuse("no parameter 'widow'", widow=3)
    refuse("sharding is 'spiral'", sharding="spiral")
    refuse("must match q", k=qkv(1, 8)[1].float())
    refuse("no offsets", q_lengths=integers(3))
    refuse("needs at least 1 x 24", {"pattern": "longformer", "inputs": {"global": integers(*[0] * 8)}})
    broken = mock.patch("lacuna.ring._job.schedule", side_effect=lacuna.LacunaError("the disk is full"))
    with broken if dist.get_rank() == 1 else contextlib.nullcontext():
        refuse("the disk is full", {"scale": 0.25})
    compare(SLIDING, "contiguous", qkv(1, 9, grad=True))


def check_the_example_exits_non_zero_on_a_mismatch():
    true_ring = lacuna.ring_attention
    with (
        mock.patch.object(sys, "argv", ["ring.py", "--check", "--tokens", "9"]),
        mock.patch.object(example, "join_ranks", return_value=random(1).device),
        mock.patch.object(example, "cases", return_value={"window": (SLIDING, {})}),
        mock.patch.object(dist, "destroy_process_group"),
        mock.patch.object(lacuna, "ring_attention", lambda *x, **y: true_ring(*x, **y, scale=0.2)),
    ):
        assert example.main() == (dist.get_rank() == 0)


def one_rank_at_a_time(*arguments, invoke=lacuna._plans.invoke):
    """The first to need a kernel compiles it, and the others find it stored."""
    with open(os.environ["LACUNA_DB"] + ".turn", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        invoke(*arguments)


if __name__ == "__main__":
    lacuna._plans.invoke = one_rank_at_a_time
    example.join_ranks()
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            torch.manual_seed(0)
            check()
            dist.barrier()
            if dist.get_rank() == 0:
                print(name, flush=True)
    dist.destroy_process_group()
