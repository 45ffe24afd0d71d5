"""Times each rank's schedule in turn on one GPU, against the unsharded call, and projects a ring's time from that.

A rank's time covers its kernels, merges, packing and casts. A copy on the device stands in for each arrival. The
ring's time is a projection: that of the slowest rank, if a step lasts the longer of its work and its transfers.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor

import lacuna
from bench import machine, results
from lacuna.ring import Sharding
from lacuna.ring._attention import RingFunction
from lacuna.ring._group import Message
from lacuna.ring._job import Request
from lacuna.ring._schedule import ring_of
from lacuna.ring._shards import cut

PATTERNS = ("causal", "sliding_window", "streaming", "documents", "longnet")
SMOKE = {"tokens": 24, "ranks": [3], "heads": 4, "kv_heads": 2, "dim": 32, "rounds": 0}
GOAL = 1.15  # all ranks' time over the unsharded time
MEAN_DOCUMENT_TOKENS = 8192


class Span(NamedTuple):
    """A stretch of a rank's time, and the bytes that its link carries meanwhile in the busier direction."""

    work_ms: float
    link_bytes: int


class Stopwatch:
    """A ring's transport that sends nothing. It cuts the device's time where transfers would start and end."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._marks: list[tuple[torch.cuda.Event, int]] = []
        self._noise = torch.empty(0, dtype=dtype, device=machine.device())

    def _mark(self, link_bytes: int = 0) -> None:
        if not machine.is_simulated():
            self._marks.append((torch.cuda.Event(enable_timing=True), link_bytes))
            self._marks[-1][0].record()

    def __call__(self, messages: Sequence[Message]) -> Callable[[], None]:
        arrivals = [x.tensor.view(-1) for x in messages if x.arrived]
        self._mark(max(sum(x.nbytes for x in arrivals), sum(x.tensor.nbytes for x in messages if not x.arrived)))
        for arrival in arrivals:
            if len(self._noise) < len(arrival):  # It grows only in the round that warms up.
                self._noise = self._noise.new_empty(len(arrival)).normal_()
            arrival.copy_(self._noise[: len(arrival)])
        return self._mark

    def _marks_of(self, run: Callable[[], None]) -> list[tuple[torch.cuda.Event, int]]:
        self._marks = []
        self._mark()
        run()
        self._mark()
        return self._marks

    def time(self, runs: Sequence[Callable[[], None]], rounds: int) -> list[list[Span]]:
        """The median of each span of each run. The runs take turns, so that all meet a GPU that is equally warm."""
        _, *timed = ([self._marks_of(run) for run in runs] for _ in range(1 + rounds))
        if machine.is_simulated():
            return []
        torch.cuda.synchronize()
        return [
            [
                Span(statistics.median(start.elapsed_time(end) for (start, _), (end, _) in same), same[0][0][1])
                for same in zip(*map(itertools.pairwise, of_run), strict=True)
            ]
            for of_run in zip(*timed, strict=True)
        ]


def summarise(unsharded_ms: float, ranks: Sequence[Sequence[Span]], links: Sequence[float]) -> results.Row:
    """The measured figures, then the projections. Those leave out latency, and waits for a late neighbour."""
    rank_ms = [sum(span.work_ms for span in spans) for spans in ranks]
    row = {"unsharded_ms": unsharded_ms, "slowest_rank_ms": max(rank_ms), "all_ranks_ms": sum(rank_ms)}
    row |= {"total_over_unsharded": sum(rank_ms) / unsharded_ms, "meets_goal": sum(rank_ms) <= GOAL * unsharded_ms}
    for rate in links:
        with_transfers = (sum(max(x.work_ms, x.link_bytes / rate / 1e6) for x in spans) for spans in ranks)
        row[f"projected_ms_at_{rate:g}_GB/s"] = max(with_transfers)
    return row


def train(attend: Callable[[], Tensor], tensors: Sequence[Tensor]) -> None:
    """The forward pass, and the backward pass if the tensors ask for it."""
    out = attend()
    if out.requires_grad:
        torch.autograd.grad(out, tensors, out.detach())


def rank_run(
    whole: Sequence[Tensor], name: str, inputs: dict[str, Any], ring: Any, watch: Stopwatch
) -> Callable[[], None]:
    """One rank's share of the call."""
    q, k, v = (cut(x.detach(), 1, ring).requires_grad_(x.requires_grad) for x in whole)
    tokens = whole[0].shape[1]
    job = Request(q, k, v, name, {"layout": "bthd", **inputs}).job(ring, tokens, tokens, 0, watch)
    return partial(train, lambda: RingFunction.apply(job, q, k, v, *inputs.values())[0], (q, k, v))


def measure(whole: Sequence[Tensor], name: str, ranks: int, options: argparse.Namespace) -> results.Row:
    """One pattern on one number of ranks."""
    q, k, v = whole
    inputs: dict[str, Any] = {}
    if name == "documents":
        cuts = torch.randint(options.tokens, (options.tokens // MEAN_DOCUMENT_TOKENS,), generator=torch.manual_seed(0))
        offsets = [0, *sorted(cuts.tolist()), options.tokens]
        inputs["documents"] = torch.tensor(offsets, dtype=torch.int32, device=q.device)
    sizes = {"tokens": options.tokens, "heads": options.heads, "kv_heads": options.kv_heads, "dim": options.dim}
    sharding = options.sharding or lacuna.ring.explain(name, ranks=ranks, **sizes, **inputs)["best"]
    watch = Stopwatch(q.dtype)
    runs: list[Callable[[], None]] = [
        partial(train, partial(lacuna.attention, q, k, v, name, layout="bthd", **inputs), whole)
    ]
    runs += [rank_run(whole, name, inputs, ring_of(sharding, rank, ranks), watch) for rank in range(ranks)]
    spans = watch.time(runs, options.rounds)
    return sizes | {"sharding": sharding} | (summarise(spans[0][0].work_ms, spans[1:], options.links) if spans else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patterns", nargs="+", default=PATTERNS, help="shipped names or files")
    parser.add_argument("--ranks", nargs="+", type=int, default=[8, 64])
    parser.add_argument("--sharding", choices=get_args(Sharding), help="default: the best for each pattern")
    for name, default in {"tokens": 1 << 20, "heads": 8, "kv-heads": 2, "dim": 128, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--backward", action="store_true", help="time the forward and the backward pass together")
    parser.add_argument("--links", nargs="+", type=float, default=[50, 400], help="GB/s each way, for the projection")
    options = machine.parse_arguments(parser)
    if options.smoke:
        vars(options).update(SMOKE)
    elif options.rounds < 1:
        parser.error("--rounds must be at least 1")

    like: dict[str, Any] = {"device": machine.device(), "dtype": torch.half if options.smoke else torch.bfloat16}
    heads = options.heads, options.kv_heads, options.kv_heads
    whole = [torch.randn(1, options.tokens, n, options.dim, **like).requires_grad_(options.backward) for n in heads]
    for name, ranks in itertools.product(options.patterns, options.ranks):
        case = f"{name}, {ranks} ranks, {'forward and backward' if options.backward else 'forward'}"
        row = measure(whole, name, ranks, options)
        results.store(options.results, "ring", case, row)
        print(case, *(f"{key}={x:.3f}" if isinstance(x, float) else f"{key}={x}" for key, x in row.items()), flush=True)


if __name__ == "__main__":
    main()
