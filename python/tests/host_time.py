"""Prints the host time of a call, launch included. With no GPU, the simulator takes launches and skips their work."""

import os
import statistics
import tempfile
import time

os.environ["LACUNA_SIM_SKIP_WORK"] = "1"

import torch

import conftest  # noqa: F401
import lacuna
from support import DEVICE, HEADS, integers, qkv, random


def host_us(call):
    """The median of 100 rounds. A round is short enough for a GPU's queue to take it without waiting."""
    rounds = []
    for _ in range(100):
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(50):
            call()
        rounds.append((time.perf_counter() - start) / 50 * 1e6)
    return statistics.median(rounds)


def print_first_calls():
    """At a Llama-like size: with an empty database, then with the kernels on disk."""
    q, k = (torch.zeros(1, heads, 8192, 128, dtype=torch.bfloat16, device=DEVICE) for heads in (32, 8))
    with tempfile.TemporaryDirectory() as folder:
        for state in ("compiled", "from disk"):
            lacuna.set_database(f"{folder}/kernels.db")
            for pattern in ("sliding_window", "strided", "bigbird"):
                wall, processor = time.perf_counter(), time.process_time()
                lacuna.attention(q, k, k, pattern)
                wall, processor = time.perf_counter() - wall, time.process_time() - processor
                print(f"first {pattern}, {state}: {wall:.2f} s, or {processor:.2f} s of processor time")
        lacuna.set_database(None)


def main():
    q, k, v = qkv(2, 512)
    trained, window, sinks = qkv(2, 512, grad=True), lacuna.Pattern("sliding_window", window=128), random(HEADS).float()
    token, pages = q[:, :, :1], random(8, 2, 16, 32)
    cache = lacuna.Cache(integers(40, 50), page_table=integers(*range(8)).view(2, 4))
    calls = {
        "a Pattern": lambda: lacuna.attention(q, k, v, window),
        "a name and a parameter": lambda: lacuna.attention(q, k, v, "sliding_window", window=128),
        "with the log-sum-exp": lambda: lacuna.attention(q, k, v, window, return_lse=True),
        "with an input": lambda: lacuna.attention(q, k, v, "gpt_oss", sinks=sinks),
        "paged decoding": lambda: lacuna.attention(token, pages, pages, window, cache=cache),
        "recorded for autograd": lambda: lacuna.attention(*trained, window),
        "autograd and an input": lambda: lacuna.attention(*trained, "gpt_oss", sinks=sinks),
    }
    for name, call in calls.items():
        print(f"{name:24} {host_us(call):5.1f} us")
    print_first_calls()


if __name__ == "__main__":
    main()
