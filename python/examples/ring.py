"""One sequence across several processes: torchrun --nproc-per-node 4 python/examples/ring.py --check"""

import argparse
import math
import os
import sys
from typing import Any, get_args

import torch
import torch.distributed as dist
from torch import Tensor

import lacuna
from lacuna.ring import Sharding

HEADS, KV_HEADS, DIM = 4, 2, 32
TOLERANCE = 4e-3  # a few units in the last place of fp16, relative to a tensor's largest element


def join_ranks() -> torch.device:
    """NCCL needs a GPU for each process. Processes that share one, or have none, talk through Gloo."""
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    return device


def cases(tokens: int, device: torch.device) -> dict[str, tuple[lacuna.Pattern, dict[str, Any]]]:
    """Each pattern with its inputs, which describe the whole sequence."""
    offsets = torch.tensor([0, tokens // 9, tokens * 3 // 5, tokens * 2 // 3, tokens], device=device)
    segments = [max(tokens // 32, 1) * 4 << level for level in range(3)]
    return {
        "causal": (lacuna.Pattern("causal"), {}),
        "window with sinks": (lacuna.Pattern("streaming", window=tokens // 12 + 1, sinks=4), {}),
        "packed documents": (lacuna.Pattern("documents"), {"documents": offsets}),
        "LongNet": (lacuna.Pattern("longnet", segments=segments, dilations=[1, 2, 4]), {}),
    }


def in_the_ring(whole: list[Tensor], pattern: lacuna.Pattern, inputs: dict[str, Any], how: Sharding) -> list[Tensor]:
    """The output and the gradients of q, k and v, gathered from all ranks."""
    q, k, v, grad_out = (lacuna.ring.shard(x, dim=2, sharding=how).requires_grad_() for x in whole)
    out = lacuna.ring_attention(q, k, v, pattern, sharding=how, **inputs)
    return [lacuna.ring.gather(x, dim=2, sharding=how) for x in (out, *torch.autograd.grad(out, (q, k, v), grad_out))]


def in_one_process(whole: list[Tensor], pattern: lacuna.Pattern, inputs: dict[str, Any]) -> list[Tensor]:
    """The same, with no ring."""
    q, k, v, grad_out = (x.clone().requires_grad_() for x in whole)
    out = lacuna.attention(q, k, v, pattern, **inputs)
    return [out.detach(), *torch.autograd.grad(out, (q, k, v), grad_out)]


def relative_error(actual: Tensor, expected: Tensor) -> float:
    """NaN counts as infinitely wrong."""
    return float(((actual.float() - expected).abs().max() / expected.abs().max()).nan_to_num(math.inf, math.inf))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare with one process, and exit with 1 on a mismatch")
    parser.add_argument("--tokens", type=int, default=139, help="in the whole sequence (default %(default)s)")
    parser.add_argument("--sharding", choices=get_args(Sharding), help="default: the best for each pattern")
    arguments = parser.parse_args()
    device = join_ranks()
    rank, ranks, mismatches = dist.get_rank(), dist.get_world_size(), 0

    torch.manual_seed(0)  # Every rank draws the same whole tensors. A real job would only ever make its shard.
    whole = [
        torch.randn(1, h, arguments.tokens, DIM).to(device, torch.half) for h in (HEADS, KV_HEADS, KV_HEADS, HEADS)
    ]
    for name, (pattern, inputs) in cases(arguments.tokens, device).items():
        report = lacuna.ring.explain(
            pattern, arguments.tokens, ranks, heads=HEADS, kv_heads=KV_HEADS, dim=DIM, **inputs
        )
        sharding = arguments.sharding or report["best"]
        results = in_the_ring(whole, pattern, inputs, sharding)
        line = f"{name}: {ranks} {sharding} shards, {report['shardings'][sharding]['sent_bytes']} bytes sent forward"
        if arguments.check and rank == 0:
            errors = list(map(relative_error, results, in_one_process(whole, pattern, inputs)))
            mismatches += max(errors) > TOLERANCE
            line += "; errors in out, dq, dk, dv: " + " ".join(f"{error:.0e}" for error in errors)
            line += ": MISMATCH" if max(errors) > TOLERANCE else ": matches one process"
        if rank == 0:
            print(line, flush=True)
    dist.barrier()
    dist.destroy_process_group()
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
