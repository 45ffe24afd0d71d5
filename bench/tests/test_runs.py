"""The runs themselves: their checks, their files and their report. The times here are made up."""

import json
import os
import subprocess
import sys

import pytest
import torch

from bench import machine, masks, report, results, sections, timing, winners
from bench.contest import Contest
from bench.reference import Reference


class Doubling(Contest):
    def make_judge(self):
        return lambda found: float((found[0] - 2).abs())

    def describe(self):
        return {}


def test_only_right_results_are_timed(monkeypatch):
    times = {"lacuna": 2.0, "untuned": 2.5, "right": 3.0, "fa3": 1.0, "wrong": 0.1, "nan": 0.1}
    monkeypatch.setattr(timing, "time_in_turns_ms", lambda calls: {name: times[name] for name in calls})
    answers = dict.fromkeys(times, 2.0) | {"wrong": 2.1, "nan": torch.nan}
    entrants = {name: lambda x=answer: [torch.tensor(x)] for name, answer in answers.items()}
    contest = Doubling(entrants | {"broken": lambda: 1 / 0}, 0.01, in_graphs=False)
    contest.warm_up()
    row = contest.measure()
    assert (row["lacuna_ms"], row["best_peer_ms"], row["best_peer"]) == (2.0, 3.0, "right")
    assert row["failures"].keys() == {"wrong", "nan", "broken"}


@pytest.mark.parametrize("spoilt", [None, 0, 1, 2, 3])
def test_the_reference_checks_the_output_and_each_gradient(spoilt):
    device = machine.device()
    leaves = [torch.randn(2, 90, heads, 16, device=device, requires_grad=True) for heads in (4, 2, 2)]
    visible = torch.ones(90, 90, dtype=torch.bool, device=device).tril().triu(-19)
    heads_first = [x.transpose(1, 2) for x in leaves]
    out = torch.nn.functional.scaled_dot_product_attention(*heads_first, visible, enable_gqa=True).transpose(1, 2)
    grad_out = torch.randn_like(out)
    found = [out.detach(), *torch.autograd.grad(out, leaves, grad_out)]
    if spoilt is not None:
        found[spoilt][-1, 50, -1] = 0
    error = Reference(masks.sliding(20)(90), *(x.detach() for x in leaves), grad_out).error(found)
    assert error < 1e-5 if spoilt is None else error > 0.02


def test_calls_take_turns_and_the_median_counts(monkeypatch):
    clock, turns = [], []

    class Event:
        def __init__(self, enable_timing):
            self.ms = None

        def record(self):
            self.ms = sum(clock)

        def elapsed_time(self, end):
            return end.ms - self.ms

    def call(ms):
        turns.append(ms)
        clock.append(9000 if len(turns) == 10 else ms)

    for module, name, value in [
        (torch.cuda, "Event", Event),
        (torch.cuda, "synchronize", lambda: None),
        (machine, "is_simulated", lambda: False),
        (machine, "device", lambda: "meta"),
    ]:
        monkeypatch.setattr(module, name, value)
    assert timing.time_in_turns_ms({"quick": lambda: call(10), "slow": lambda: call(40)}) == {"quick": 10, "slow": 40}
    assert set(zip(turns[::2], turns[1::2], strict=True)) == {(10, 40), (40, 10)}


def row_of(**times):
    best = {"best_peer_ms": times["flex"], "best_peer": "flex"}
    return {"lacuna_ms": times.get("lacuna"), **best, "times_ms": times, "failures": {}, "floor_ms": 0.5}


def test_rows_merge_into_a_report_that_shows_the_losses(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "is_simulated", lambda: False)
    monkeypatch.setattr(machine, "name", lambda: "NVIDIA Made Up")
    results.store(tmp_path, "prefill", "won", row_of(lacuna=9.0, flex=9.0))
    results.store(tmp_path, "prefill", "lost", row_of(lacuna=2.0, flex=1.0))
    results.store(tmp_path, "prefill", "wrong", row_of(flex=1.0) | {"failures": {"lacuna": "too far off"}})
    results.store(tmp_path, "decoding", "paged", row_of(lacuna=2.0, flex=3.0) | {"bytes": 1e9, "copy_gb_per_s": 1000})
    results.store(tmp_path, "linear", "gla", {"lacuna_us": 12.0, "near_floor": True})
    results.store(tmp_path, "prefill", "won", row_of(lacuna=1.0, untuned=1.5, flex=8.0))
    assert json.loads((tmp_path / "made-up.json").read_text())["prefill"]["won"]["lacuna_ms"] == 1.0

    page = tmp_path / "performance.md"
    page.write_bytes((machine.ROOT / "docs" / page.name).read_bytes())
    for _ in range(2):
        assert report.update_page(tmp_path, page)
    text = page.read_text()
    assert text.count("### NVIDIA Made Up") == 1
    assert "2.00, the geometric mean of 2 of 3 cases" in text
    assert "lost: **a loss**; Lacuna takes 2.00 times as long as flex" in text
    assert "won: untuned, Lacuna takes 1.50 times" in text
    assert "wrong: lacuna failed" in text
    assert "| 0.500 | 50.0 |" in text
    assert "| gla | 12.0 | yes |" in text
    assert (tmp_path / "made-up.png").stat().st_size


def test_a_new_winner_replaces_the_old_one():
    old, other, new = (json.dumps({"k_len": n, "time_us": us}) for n, us in ((1, 5), (2, 5), (1, 9)))
    assert winners.newest([old, "# a comment", other, "", new]) == f"{new}\n{other}\n"


@pytest.mark.parametrize(("section", "case"), [("training", "dense"), ("decoding", "paged-64x4k-q1")])
def test_a_tiny_contest_passes_its_checks(tmp_path, section, case):
    if not machine.is_simulated():
        pytest.skip("on a GPU, the benchmarks themselves make these checks")
    contest = sections.open_contest(section, case, tmp_path)
    contest.warm_up()
    row = contest.measure()
    assert row["errors"].keys() == {"lacuna", "untuned", "cudnn"}, row["failures"]
    assert row["lacuna_ms"] is None


def test_a_smoke_run_stores_nothing(tmp_path):
    command = [sys.executable, "-m", "bench", "prefill", "dense", "--smoke", "--results", str(tmp_path)]
    environment = os.environ | {"PYTHONPATH": str(machine.ROOT / "python")}
    run = subprocess.run(command, cwd=machine.ROOT, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "nothing is timed" in run.stdout
    assert "dense: lacuna within" in run.stdout
    assert "flex within" in run.stdout
    assert not list(tmp_path.iterdir())
