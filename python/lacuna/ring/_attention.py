"""lacuna.ring_attention: the ranks agree, and then each runs its job under autograd."""

from typing import Any, Literal, overload

import torch
import torch.distributed as dist
from torch import Tensor

from lacuna import _structs as c
from lacuna._autograd import first_derivatives
from lacuna._kernels import Results
from lacuna._pattern import PatternLike
from lacuna._tensors import with_usable_rows
from lacuna.ring import _passes
from lacuna.ring._group import Group
from lacuna.ring._job import Request
from lacuna.ring._schedule import Sharding, ring_of
from lacuna.ring._shards import whole_length


class RingFunction(torch.autograd.Function):
    """Takes a job, then q, k and v as [batch, token, head, dim], then the job's inputs."""

    @staticmethod
    def forward(ctx: Any, job: _passes.Job, q: Tensor, k: Tensor, v: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        out, lse = _passes.forward(job, q, k, v)
        out = out if job.options.flags & c.FLOAT32_OUT else out.to(q.dtype)
        ctx.job = job
        ctx.save_for_backward(out, lse, q, k, v, *inputs)
        ctx.set_materialize_grads(False)
        return out, lse

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor | None, grad_lse: Tensor | None) -> tuple[Tensor | None, ...]:
        out, lse, q, k, v, *inputs = ctx.saved_tensors
        job, out = ctx.job, out.to(q.dtype)
        grad_out = torch.zeros_like(out) if grad_out is None else with_usable_rows(grad_out.to(q.dtype))
        results = Results(out, lse, grad_out, grad_lse)
        gradients = first_derivatives(lambda: _passes.backward(job, q, k, v, results), results)
        of_inputs = [
            gradients[3].to(x.dtype) if name == job.script.sinks else None
            for name, x in zip(job.inputs, inputs, strict=True)
        ]
        return None, *(x.to(q.dtype) for x in gradients[:3]), *of_inputs


def _run(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    pattern: PatternLike,
    group: dist.ProcessGroup | None,
    sharding: Sharding,
    arguments: dict[str, Any],
) -> tuple[Tensor, Tensor]:
    peers = Group(group, q)
    with peers.agreement() as claim:
        ring, request = ring_of(sharding, peers.rank, peers.ranks), Request(q, k, v, pattern, arguments)
        claim.facts = {"the sharding": sharding} | request.facts()
        claim.numbers = request.shape.q_len, request.shape.k_len, request.seed
    queries, keys, seeds = zip(*claim.of_all, strict=True)
    q_len, k_len = whole_length("q", sharding, queries), whole_length("k", sharding, keys)
    with peers.agreement():
        job = request.job(ring, q_len, k_len, seeds[0], peers.start)
    out, lse = RingFunction.apply(job, request.q, request.k, request.v, *job.inputs.values())
    return (out.transpose(1, 2), lse.transpose(1, 2)) if request.head_first else (out, lse)


@overload
def ring_attention(
    q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, *, return_lse: Literal[False] = False, **arguments: Any
) -> Tensor: ...
@overload
def ring_attention(
    q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, *, return_lse: Literal[True], **arguments: Any
) -> tuple[Tensor, Tensor]: ...
def ring_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    pattern: PatternLike,
    *,
    group: dist.ProcessGroup | None = None,
    sharding: Sharding = "contiguous",
    return_lse: bool = False,
    **arguments: Any,
) -> Tensor | tuple[Tensor, Tensor]:
    """This rank's shard of `lacuna.attention` over the whole sequence. Every rank calls it, and later its backward.

    Args:
        q: This rank's shard, as `lacuna.ring.shard` cuts it.
        k: Likewise.
        v: Likewise.
        pattern: As in `attention`. It sees positions in the whole sequence.
        group: The ranks that share the sequence. The default is all.
        sharding: How the tokens were shared out: "contiguous", "zigzag" or "striped".
        return_lse: Also return each row's log-sum-exp.
        **arguments: layout, scale, dropout, deterministic and out_dtype, as in `attention`; then the pattern's
            parameters and inputs. Inputs are those of the whole sequence, and alike on all ranks.

    Raises:
        LacunaError: On every rank if they disagree, and on the others if one has wrong arguments.
    """
    run = torch.compiler.disable(_run) if torch.compiler.is_compiling() else _run
    output: tuple[Tensor, Tensor] = run(q, k, v, pattern, group, sharding, arguments)
    return output if return_lse else output[0]
