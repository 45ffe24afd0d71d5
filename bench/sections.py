"""The sections of the results, and how to tune or measure one."""

import json
import time
from functools import partial
from pathlib import Path

import torch

import lacuna
from bench import attention, cases, machine, results, timing
from bench.contest import OURS, Contest
from bench.models import MODELS, ModelContest
from bench.processes import run_contests

ATTENTION = {"prefill": cases.PREFILL, "training": cases.TRAINING, "decoding": cases.DECODING, "width": cases.WIDTH}
NAMES = {section: list(members) for section, members in ATTENTION.items()} | {"models": list(MODELS)}


def _case(section: str, name: str) -> cases.Case:
    case = ATTENTION[section][name]
    return case.tiny() if machine.is_simulated() else case


def open_contest(section: str, name: str, scratch: Path) -> Contest:
    """At its tiny size on the simulator."""
    if section == "models":
        return ModelContest(MODELS[name].tiny() if machine.is_simulated() else MODELS[name], scratch)
    return attention.AttentionContest(_case(section, name), scratch)


def tune(section: str, names: list[str], candidates: int, trial_log: Path | None) -> bool:
    """Appends every trial to the log as a line of JSON, for fitting the cost model. Returns whether all were tuned."""
    passed = True
    for name in names:
        start = time.monotonic()
        try:
            trials = attention.tune(_case(section, name), candidates)
        except lacuna.LacunaError as error:
            print(f"{name}: FAILED: {error}", flush=True)
            passed = False
            continue
        rejected = [trial for trial in trials if trial.failure]
        print(f"{name}: {len(trials)} trials in {time.monotonic() - start:.0f} s, {len(rejected)} rejected", flush=True)
        for trial in rejected:
            print(f"  {trial.variant}: {trial.failure}", flush=True)
        if trial_log and not machine.is_simulated():
            with trial_log.open("a") as log:
                log.writelines(json.dumps({"case": name, **trial._asdict()}) + "\n" for trial in trials)
    return passed


def _summary(row: results.Row) -> str:
    times = [f"{name} {ms:g} ms" for name, ms in row.get("times_ms", {}).items()]
    checks = [f"{name} within {error:.1e}" for name, error in row.get("errors", {}).items()]
    return "; ".join([*(times or checks), *(f"{name} FAILED: {why}" for name, why in row["failures"].items())])


def measure(section: str, names: list[str], jobs: int, folder: Path) -> bool:
    """Stores each row as it comes. Returns whether Lacuna passed every check; a peer's failure is only recorded."""
    rates = None if machine.is_simulated() else (timing.flops_per_ms(), timing.bytes_per_ms())
    torch.cuda.empty_cache()
    passed = True
    for name, row in run_contests(partial(open_contest, section), names, jobs):
        if rates and "flops" in row:
            row["floor_ms"] = float(f"{max(row['flops'] / rates[0], row['bytes'] / rates[1]):.4g}")
            row["copy_gb_per_s"] = round(rates[1] / 1e6)
        print(f"{name}: {_summary(row)}", flush=True)
        results.store(folder, section, name, row)
        passed &= not row["failures"].keys() & {"all", *OURS}
    return passed
