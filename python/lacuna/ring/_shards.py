"""Cutting whole tensors into shards, and putting shards together."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from lacuna import _structs as c
from lacuna.ring._group import Group
from lacuna.ring._schedule import Sharding, ring_of, shard_of


def slices_of(ring: c.Ring, tokens: int) -> list[slice]:
    """The tokens of each piece of a rank's shard."""
    held = shard_of(ring, tokens)
    return [slice(held.phase + held.stride * x.first, held.stride * x.end, held.stride) for x in held.pieces]


def cut(tensor: Tensor, dim: int, ring: c.Ring) -> Tensor:
    """A copy of a rank's shard."""
    before = (slice(None),) * (dim % tensor.ndim)
    return torch.cat([tensor[(*before, piece)] for piece in slices_of(ring, tensor.shape[dim])], dim)


def whole_length(name: str, sharding: Sharding, rows: Sequence[int]) -> int:
    """The tokens of the sequence whose shards have these rows. Ranks that ask alike are refused alike."""
    expected = [shard_of(ring_of(sharding, rank, len(rows)), sum(rows)).rows for rank in range(len(rows))]
    if expected != list(rows):
        raise ValueError(
            f"the ranks hold {list(rows)} tokens of {name}, but {sharding} shards of {sum(rows)} have {expected}; "
            "cut them with lacuna.ring.shard"
        )
    return sum(rows)


def shard(
    tensor: Tensor, dim: int, *, group: dist.ProcessGroup | None = None, sharding: Sharding = "contiguous"
) -> Tensor:
    """This rank's tokens of a whole tensor, whose tokens lie along `dim`. Gradients flow through it."""
    peers = Group(group)
    return cut(tensor, dim, ring_of(sharding, peers.rank, peers.ranks))


def positions(
    tokens: int,
    *,
    group: dist.ProcessGroup | None = None,
    sharding: Sharding = "contiguous",
    device: torch.device | str | None = None,
) -> Tensor:
    """The positions of this rank's tokens in the whole sequence, as rotary embeddings need them."""
    peers = Group(group)
    pieces = slices_of(ring_of(sharding, peers.rank, peers.ranks), tokens)
    return torch.cat([torch.arange(min(x.start, x.stop), x.stop, x.step, device=device) for x in pieces])


def gather(
    tensor: Tensor, dim: int, *, group: dist.ProcessGroup | None = None, sharding: Sharding = "contiguous"
) -> Tensor:
    """The whole tensor, on every rank, from each one's shard. No gradient flows through it."""
    peers = Group(group, tensor)
    with peers.agreement() as claim:
        ring_of(sharding, peers.rank, peers.ranks)
        rows = tensor.detach().movedim(dim, 0)
        claim.numbers = [len(rows)]
        claim.facts = {
            "the sharding": sharding,
            "the dtype": tensor.dtype,
            "the axis": dim % tensor.ndim,
            "the other sizes": list(rows.shape[1:]),
        }
    counts = [numbers[0] for numbers in claim.of_all]
    whole = rows.new_empty(whole_length("the tensor", sharding, counts), *rows.shape[1:])
    padded = rows.new_zeros(max(counts), *rows.shape[1:])
    padded[: len(rows)] = rows
    for rank, rest in enumerate(peers.all_gather(padded)):
        for piece in slices_of(ring_of(sharding, rank, peers.ranks), len(whole)):
            count = len(whole[piece])
            whole[piece], rest = rest[:count], rest[count:]
    return whole.movedim(0, dim).contiguous()
