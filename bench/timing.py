"""The one way to time: CUDA graphs, a cold L2 cache, contenders interleaved in random order, and medians.

A GPU throttles, so one kernel varies by 10% with what ran just before. Only times from one call here can be compared.
"""

import random
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import torch

from bench import machine

Result = TypeVar("Result")
Call = Callable[[], object]

_FLUSHED_BYTES = 256 << 20  # several times any L2 cache, and long enough to hide the next launch
_LEAST_ROUNDS, _MOST_ROUNDS, _AIM_MS = 9, 200, 1000
_COPIED_BYTES, _MATRIX_SIDE = 1 << 30, 8192


def capture(call: Callable[[], Result]) -> tuple[Call, Result]:
    """A graph's replay, and the tensors that one replay has filled. The simulator just makes the call."""
    if machine.is_simulated():
        return call, call()
    # Libraries set themselves up once for each stream, which they cannot do during a capture.
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = call()
    graph.replay()
    torch.cuda.synchronize()
    return graph.replay, result


def _samples_ms(calls: Mapping[str, Call], rounds: int) -> dict[str, list[float]]:
    flush = torch.empty(_FLUSHED_BYTES // 4, dtype=torch.int32, device=machine.device())
    shuffler = random.Random(0)
    order = [name for _ in range(rounds) for name in shuffler.sample(list(calls), len(calls))]
    turns = [(name, torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for name in order]
    for name, start, end in turns:
        flush.zero_()
        start.record()
        calls[name]()
        end.record()
    torch.cuda.synchronize()
    return {name: [start.elapsed_time(end) for turn, start, end in turns if turn == name] for name in calls}


def time_in_turns_ms(calls: Mapping[str, Call]) -> dict[str, float]:
    """The median device time of each call as it stands. The simulator gives no times."""
    if machine.is_simulated() or not calls:
        return {}
    round_ms = sum(map(min, _samples_ms(calls, 2).values()))
    rounds = min(max(int(_AIM_MS / round_ms), _LEAST_ROUNDS), _MOST_ROUNDS)
    return {name: statistics.median(times) for name, times in _samples_ms(calls, rounds).items()}


def median_ms(calls: Mapping[str, Call | None]) -> dict[str, float]:
    """Captures the calls that are present, and times their graphs."""
    return time_in_turns_ms({name: capture(call)[0] for name, call in calls.items() if call is not None})


def bytes_per_ms() -> float:
    """What a large copy reads and writes."""
    source, target = (torch.ones(_COPIED_BYTES // 4, device="cuda") for _ in range(2))
    return 2 * _COPIED_BYTES / time_in_turns_ms({"copy": partial(target.copy_, source)})["copy"]


def flops_per_ms() -> float:
    """Of a large bf16 matrix product on random data. The best of a short burst, before the GPU throttles."""
    a, b = torch.randn(2, _MATRIX_SIDE, _MATRIX_SIDE, device="cuda", dtype=torch.bfloat16)
    return 2 * _MATRIX_SIDE**3 / min(_samples_ms({"product": partial(torch.mm, a, b)}, 20)["product"])
