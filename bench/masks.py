"""The masks of the main cases, each twice: as a shipped pattern, and as a PyTorch predicate written apart from it.

Each function returns a builder, which takes the number of tokens. Random data is seeded, and reaches Lacuna as inputs.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

import lacuna
from bench import machine

# Takes a head, queries and keys, which broadcast. Says how often each key counts; mostly as a boolean.
Count = Callable[[Any, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Mask:
    """`count` and `score` use only what FlexAttention can compile."""

    pattern: lacuna.Pattern
    count: Count
    inputs: Mapping[str, Tensor] = field(default_factory=dict)
    score: Callable[[Tensor], Tensor] | None = None
    window: tuple[int, int] | None = None  # the same keys as FlashAttention's window_size, where -1 is no bound
    per_head: bool = False
    repeats_keys: bool = False


Builder = Callable[[int], Mask]


def seeded() -> torch.Generator:
    """On the CPU, so that every machine draws the same."""
    return torch.Generator().manual_seed(0)


def dense() -> Builder:
    return lambda n: Mask(lacuna.Pattern("dense"), lambda h, q, k: q + k >= 0, window=(-1, -1))


def causal() -> Builder:
    return lambda n: Mask(lacuna.Pattern("causal"), lambda h, q, k: k <= q, window=(-1, 0))


def sliding(window: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & (k > q - window)

    return lambda n: Mask(lacuna.Pattern("sliding_window", window=window), count, window=(window - 1, 0))


def soft_capped(cap: float, window: int) -> Builder:
    def build(n: int) -> Mask:
        pattern = lacuna.Pattern("softcap", cap=cap, window=window)
        return replace(sliding(window)(n), pattern=pattern, score=lambda s: cap * torch.tanh(s / cap))

    return build


def local(radius: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (q - k <= radius) & (k - q <= radius)

    return lambda n: Mask(lacuna.Pattern("local", window=2 * radius), count, window=(radius, radius))


def streaming(sinks: int, window: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & ((q - k < window) | (k < sinks))

    return lambda n: Mask(lacuna.Pattern("streaming", sinks=sinks, window=window), count)


def packed_documents(n: int) -> tuple[Tensor, Tensor]:
    """Their offsets, and each token's document. Lengths are log-uniform from 64 to 4,096."""
    ends = (64 * 64 ** torch.rand(n // 64, generator=seeded())).long().cumsum(0)
    offsets = torch.cat([torch.tensor([0]), ends[ends < n], torch.tensor([n])])
    ids = torch.bucketize(torch.arange(n), offsets, right=True)
    return offsets.int().to(machine.device()), ids.int().to(machine.device())


def documents() -> Builder:
    def build(n: int) -> Mask:
        offsets, ids = packed_documents(n)
        return Mask(lacuna.Pattern("documents"), lambda h, q, k: (k <= q) & (ids[q] == ids[k]), {"documents": offsets})

    return build


def longformer(radius: int, first: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return ((q - k).abs() <= radius) | (q < first) | (k < first)

    return lambda n: Mask(lacuna.Pattern("longformer", window=2 * radius, globals=first), count)


def scattered_longformer(radius: int, chosen: int) -> Builder:
    def build(n: int) -> Mask:
        is_global = torch.zeros(n, dtype=torch.bool, device=machine.device())
        is_global[torch.randperm(n, generator=seeded())[:chosen]] = True

        def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
            return ((q - k).abs() <= radius) | is_global[q] | is_global[k]

        return Mask(lacuna.Pattern("longformer", window=2 * radius), count, {"global": is_global})

    return build


def bigbird(block: int, radius: int, first: int, last: int, random: int) -> Builder:
    """Neighbouring, global and random units, where a unit is `block` tokens."""

    def build(n: int) -> Mask:
        units = -(-n // block)
        drawn = torch.randint(units, (units, random), generator=seeded()).to(machine.device())
        table = torch.ones(units, units, dtype=torch.bool, device=machine.device()).tril_(radius).triu_(-radius)
        table[:first] = table[:, :first] = table[units - last :] = table[:, units - last :] = True
        table.scatter_(1, drawn, True)
        if block == 1:
            pattern = lacuna.Pattern("bigbird_tokens", window=2 * radius, globals=first, random=random, given=True)
        else:
            sizes = {"block": block, "radius": radius, "first": first, "last": last, "random": random}
            pattern = lacuna.Pattern("bigbird", given=True, **sizes)
        return Mask(pattern, lambda h, q, k: table[q // block, k // block], {"random": drawn.int()})

    return build


def blocks_and_columns(stride: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (q // stride == k // stride) | (k % stride == 0)

    return lambda n: Mask(lacuna.Pattern("blocks_and_columns", stride=stride), count)


def strided(stride: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & ((q - k <= stride) | ((q - k) % stride == 0))

    return lambda n: Mask(lacuna.Pattern("strided", stride=stride), count)


def fixed(stride: int, summary: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & ((q // stride == k // stride) | (k % stride >= stride - summary))

    return lambda n: Mask(lacuna.Pattern("fixed", stride=stride, summary=summary), count)


def dilated(keys: int, dilation: int) -> Builder:
    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & (q - k < keys * dilation) & ((q - k) % dilation == 0)

    return lambda n: Mask(lacuna.Pattern("dilated", keys=keys, dilation=dilation), count)


def longnet(segment: int, branches: int, heads: int) -> Builder:
    steps = [1 << level for level in range(branches)]

    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        total: Any = 0
        for step in steps:
            length, offset = segment * step, h // -(-heads // step)
            seen = (q // length == k // length) & (q % step == offset) & (k % step == offset) & (k <= q)
            total = seen.to(torch.int32) + total
        return total  # type: ignore[no-any-return]

    def build(n: int) -> Mask:
        pattern = lacuna.Pattern("longnet", segments=[segment * step for step in steps], dilations=steps)
        return Mask(pattern, count, per_head=True, repeats_keys=True)

    return build


def neighbourhood(grid: tuple[int, ...], window: tuple[int, ...]) -> Builder:
    """On a row-major grid. The window shifts inward at the edges, so that every query sees as many keys."""
    axes = list(zip(grid, window, strict=True))[::-1]

    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        inside = q >= 0
        for size, width in axes:
            centre = (q % size).clamp(width // 2, size - 1 - width // 2)
            inside = inside & ((centre - k % size).abs() <= width // 2)
            q, k = q // size, k // size
        return inside

    return lambda n: Mask(lacuna.Pattern("neighbourhood", grid=grid, window=window), count)
