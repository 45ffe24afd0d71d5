"""Times each rank's schedule in turn on one GPU, against the unsharded call, and projects a ring's time from that.

    python bench/ring.py --tokens 1048576 --ranks 8 64 --backward

A rank's time covers its kernels, merges, packing and casts. A copy on the device stands in for each arrival. The
ring's time is a projection: the slowest rank, when a step lasts as long as the longer of its work and its transfers.
"""

import argparse
import functools
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor

import lacuna
from lacuna.ring import Sharding
from lacuna.ring._attention import RingFunction
from lacuna.ring._group import Message
from lacuna.ring._job import Request
from lacuna.ring._schedule import ring_of
from lacuna.ring._shards import cut

PATTERNS = ("causal", "sliding_window", "streaming", "documents", "longnet")
GOAL = 1.15  # the ranks' total over the unsharded time
MEAN_DOCUMENT_TOKENS = 8192


class Span(NamedTuple):
    """A stretch of a rank's time, and the bytes that its link carries meanwhile in the busier direction."""

    work_ms: float
    link_bytes: int


class Stopwatch:
    """A ring's transport that sends nothing. It cuts the device's time where transfers would start and end."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu, self._marks = device.type == "cuda", list[tuple[Any, int]]()
        self._noise = torch.empty(0, device=device)

    def _mark(self, link_bytes: int = 0) -> None:
        if self._on_gpu:
            event = torch.cuda.Event(enable_timing=True)
            event.record()
        self._marks.append((event if self._on_gpu else time.perf_counter(), link_bytes))

    def __call__(self, messages: Sequence[Message]) -> Callable[[], None]:
        self._mark(max(sum(x.tensor.nbytes for x in messages if bool(x.arrived) == side) for side in (False, True)))
        for message in messages:
            if message.arrived:
                if len(self._noise) < message.tensor.numel():  # It grows only in the run that warms up.
                    self._noise = self._noise.new_empty(message.tensor.numel(), dtype=torch.half).normal_()
                message.tensor.view(-1).copy_(self._noise[: message.tensor.numel()])
        return self._mark

    def time(self, run: Callable[[], object], repeats: int) -> list[Span]:
        """The median of each span, after one run to warm up."""
        runs = []
        for _ in range(repeats + 1):
            self._marks = []
            self._mark()
            run()
            self._mark()
            if self._on_gpu:
                torch.cuda.synchronize()
            pairs = itertools.pairwise(self._marks)
            runs.append([Span(a.elapsed_time(b) if self._on_gpu else (b - a) * 1e3, n) for (a, n), (b, _) in pairs])
        return [
            Span(statistics.median(x.work_ms for x in same), same[0].link_bytes) for same in zip(*runs[1:], strict=True)
        ]


def project(ranks: Sequence[Sequence[Span]], gigabytes_per_second: float) -> float:
    """The ring's time in milliseconds. It leaves out latency, and the waits of one rank for a late neighbour."""
    return max(sum(max(x.work_ms, x.link_bytes / gigabytes_per_second / 1e6) for x in spans) for spans in ranks)


def train(attend: Callable[[], Tensor], tensors: Sequence[Tensor]) -> None:
    """The forward pass, and the backward pass if the tensors ask for it."""
    out = attend()
    if out.requires_grad:
        torch.autograd.grad(out, tensors, out.detach())


def time_rank(whole: Sequence[Tensor], name: str, inputs: dict[str, Tensor], ring: Any, repeats: int) -> list[Span]:
    """One rank, alone on the device."""
    q, k, v = (cut(x.detach(), 1, ring).requires_grad_(x.requires_grad) for x in whole)
    watch, tokens = Stopwatch(q.device), whole[0].shape[1]
    job = Request(q, k, v, name, {"layout": "bthd", **inputs}).job(ring, tokens, tokens, 0, watch)
    return watch.time(lambda: train(lambda: RingFunction.apply(job, q, k, v, *inputs.values())[0], (q, k, v)), repeats)


def measure(whole: Sequence[Tensor], name: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    """A result for each number of ranks."""
    q, k, v = whole
    inputs: dict[str, Any] = {}
    if name == "documents":
        cuts = torch.randint(options.tokens, (options.tokens // MEAN_DOCUMENT_TOKENS,)).sort().values
        inputs["documents"] = torch.tensor([0, *cuts.tolist(), options.tokens], dtype=torch.int32, device=q.device)
    unsharded = functools.partial(lacuna.attention, q, k, v, name, layout="bthd", **inputs)
    (alone,) = Stopwatch(q.device).time(lambda: train(unsharded, whole), options.repeats)
    sizes, results = {"heads": options.heads, "kv_heads": options.kv_heads, "dim": options.dim}, []
    for ranks in options.ranks:
        sharding = options.sharding or lacuna.ring.explain(name, options.tokens, ranks, **sizes, **inputs)["best"]
        spans = [time_rank(whole, name, inputs, ring_of(sharding, x, ranks), options.repeats) for x in range(ranks)]
        rank_ms = [sum(x.work_ms for x in rank) for rank in spans]
        results.append(
            {"pattern": name, "ranks": ranks, "sharding": sharding, "unsharded_ms": alone.work_ms, "rank_ms": rank_ms}
            | {"total_over_unsharded": sum(rank_ms) / alone.work_ms}
            | {"projected_ms": {f"{rate:g} GB/s": project(spans, rate) for rate in options.links}}
        )
    return results


def print_row(result: dict[str, Any]) -> None:
    """One line of a Markdown table."""
    alone, ratio = result["unsharded_ms"], result["total_over_unsharded"]
    cells = [result["pattern"], result["ranks"], result["sharding"], f"{alone:.1f}", f"{max(result['rank_ms']):.1f}"]
    cells.append(f"{ratio - 1:+.1%}" + ("" if ratio <= GOAL else " (misses the goal)"))
    cells += [f"{ms:.1f} ({alone / ms:.1f}x)" for ms in result["projected_ms"].values()]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patterns", nargs="+", default=PATTERNS, help="shipped names or files")
    parser.add_argument("--ranks", nargs="+", type=int, default=[8, 64])
    parser.add_argument("--sharding", choices=get_args(Sharding), help="default: the best for each pattern")
    for name, default in {"tokens": 1 << 20, "heads": 8, "kv-heads": 2, "dim": 128, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--dtype", choices=("bfloat16", "float16"), default="bfloat16")
    parser.add_argument("--backward", action="store_true", help="time the forward and the backward pass together")
    parser.add_argument("--links", nargs="+", type=float, default=[50, 400], help="GB/s each way, for the projection")
    parser.add_argument("--device", default="cuda", help="'cpu' tries the script on the simulator")
    parser.add_argument("--json", type=argparse.FileType("w"), help="also write every rank's time to this file")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("bench/ring.py needs a GPU")

    torch.manual_seed(0)
    like = {"device": options.device, "dtype": getattr(torch, options.dtype), "requires_grad": options.backward}
    heads = options.heads, options.kv_heads, options.kv_heads
    whole = [torch.randn(1, options.tokens, count, options.dim, **like) for count in heads]
    gpu = torch.cuda.get_device_name(whole[0].device) if whole[0].is_cuda else "the simulator, whose times mean nothing"
    print(f"Timed on {gpu}. The last columns are projections, not measurements.\n")
    headings = ["pattern", "ranks", "sharding", "unsharded, ms", "slowest rank, ms", "all ranks over unsharded"]
    headings += [f"projected at {rate:g} GB/s, ms" for rate in options.links]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    results = []
    for name in options.patterns:
        for result in measure(whole, name, options):
            print_row(result)
            results.append(result)
    if options.json:
        with options.json:
            json.dump(
                {"gpu": gpu, "tokens": options.tokens, "backward": options.backward, "results": results}, options.json
            )


if __name__ == "__main__":
    main()
