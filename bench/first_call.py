"""Prints the time of a process's first call of lacuna.attention, with an empty database and with its kernels stored."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch

import lacuna
from bench import machine
from bench.cases import PREFILL
from bench.processes import in_new_process
from bench.tables import markdown_table

_REPEATS = 3


def _first_call_s(name: str, database: Path) -> tuple[float, float]:
    """By the clock, and of processor time, which a busy machine changes less."""
    case = PREFILL[name]
    mask = case.mask(case.tokens)
    shapes = [(case.batch, heads, case.tokens, case.dim) for heads in (case.heads, case.kv_heads, case.kv_heads)]
    q, k, v = (torch.empty(shape, dtype=case.dtype, device=machine.device()) for shape in shapes)
    start, processor_start = time.perf_counter(), time.process_time()
    lacuna.set_database(database)
    lacuna.attention(q, k, v, mask.pattern, inputs=mask.inputs)
    return time.perf_counter() - start, time.process_time() - processor_start


def _row(name: str) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        databases = [Path(folder) / f"{repeat}.db" for repeat in range(_REPEATS)]
        empty, stored = ([in_new_process(_first_call_s, name, path) for path in databases] for _ in range(2))
    return [name, *(statistics.median(times) for runs in (empty, stored) for times in zip(*runs, strict=True))]


def main() -> None:
    """With no GPU, the simulator takes the launches and skips their work."""
    parser = argparse.ArgumentParser(prog="python -m bench.first_call", description=__doc__)
    parser.add_argument("cases", nargs="*", default=["mistral", "longformer-scattered", "strided", "longnet"])
    options = parser.parse_args()
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC has a cache of its own.
    if not torch.cuda.is_available():
        os.environ["LACUNA_SIM_SKIP_WORK"] = "1"
        machine.simulate()
    headings = "Case", "Empty database, s", "Processor time, s", "Stored, s", "Processor time, s"
    print(markdown_table(headings, map(_row, options.cases)), end="")


if __name__ == "__main__":
    main()
