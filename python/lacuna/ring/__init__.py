"""Attention over one sequence whose tokens are shared out among the ranks of a process group."""

from lacuna.ring._attention import ring_attention
from lacuna.ring._schedule import Sharding, explain
from lacuna.ring._shards import gather, positions, shard

__all__ = ["Sharding", "explain", "gather", "positions", "ring_attention", "shard"]
