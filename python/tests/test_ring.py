"""Rings of processes on loopback, and what needs no ring: explanations and the benchmark."""

import importlib
import re
import runpy
import socket
import sys
from pathlib import Path

import pytest

import lacuna
from support import DEVICE, integers, run_python

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(processes, script, *arguments):
    address = f"--master-addr 127.0.0.1 --master-port {free_port()}"
    launch = f"-m torch.distributed.run --nproc-per-node {processes} {address}"
    return run_python(*launch.split(), script, *arguments, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


def test_a_ring_of_one(monkeypatch):
    """It also compiles the example's kernels, which each of four ranks would otherwise do."""
    ring = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    for name, value in (ring | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "argv", ["ring.py", "--check"])
    assert runpy.run_path(str(ROOT / "python/examples/ring.py"))["main"]() == 0


def test_the_example_matches_one_process():
    lines = torchrun(4, ROOT / "python/examples/ring.py", "--check").splitlines()
    assert [line.split(":")[0] for line in lines] == ["causal", "window with sinks", "packed documents", "LongNet"]
    assert all(line.endswith("matches one process") for line in lines)


def test_a_ring_of_three():
    script = Path(__file__).with_name("ring_ranks.py")
    checks = re.findall(r"^def (check_\w+)", script.read_text(), re.MULTILINE)
    assert re.findall(r"^check_\w+", torchrun(3, script), re.MULTILINE) == checks


def test_explain_counts_work_and_traffic():
    row_bytes = 8 * 256 * 2
    for tokens in (1 << 15, 1 << 17):
        report = lacuna.ring.explain("sliding_window", tokens, 8, kv_heads=8, window=1024)
        best = report["shardings"][report["best"]]
        assert [rank["sent_bytes"] for rank in best["ranks"]] == [1023 * row_bytes] * 7 + [0]
        assert sum(rank["pairs"] for rank in best["ranks"]) == 32 * (1024 * tokens - 1023 * 512)
    report = lacuna.ring.explain("documents", 64, 2, kv_heads=8, backward=True, documents=integers(0, 29, 64))
    assert [rank["sent_bytes"] for rank in report["shardings"]["contiguous"]["ranks"]] == [3 * row_bytes, 6 * row_bytes]
    with pytest.raises(lacuna.LacunaError, match="from 1 to 4096 ranks"):
        lacuna.ring.explain("causal", 64, 0)


def test_the_benchmark_runs_each_rank_and_projects(monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(ROOT)
    bench = importlib.import_module("bench.ring")
    ranks = [[bench.Span(1, 0), bench.Span(2, 50e6)], [bench.Span(1, 0), bench.Span(0.5, 150e6)]]
    row = bench.summarise(4, ranks, [50, 400])
    assert (row["total_over_unsharded"], row["projected_ms_at_50_GB/s"], row["projected_ms_at_400_GB/s"]) == (
        1.125,
        4,
        3,
    )

    size = ["--smoke"] if DEVICE == "cpu" else ["--tokens", "4096", "--ranks", "3"]
    monkeypatch.setattr(
        sys, "argv", ["ring.py", "--patterns", "causal", "--backward", "--results", str(tmp_path), *size]
    )
    bench.main()
    assert "causal, 3 ranks, forward and backward" in capsys.readouterr().out
