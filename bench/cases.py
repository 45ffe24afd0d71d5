"""The attention cases: a shape and a mask each, by section."""

import json
import subprocess
from dataclasses import dataclass, replace
from typing import Any

import torch

import lacuna_native
from bench import masks
from bench.own_masks import OWN_MASKS

_SMOKE_TOKENS = 200


@dataclass(frozen=True)
class Case:
    """Tensors are [batch, token, head, dim]."""

    batch: int
    tokens: int
    heads: int
    kv_heads: int
    dim: int
    mask: masks.Builder
    target_ms: float | None = None  # a goal for the H200
    dtype: torch.dtype = torch.bfloat16
    queries: int = 0  # if they are fewer than the tokens
    page_size: int = 0
    backward: bool = False
    portable: bool = False  # keeps Lacuna to its portable template

    @property
    def q_len(self) -> int:
        return self.queries or self.tokens

    def tiny(self) -> "Case":
        """For a smoke run. It keeps all that a kernel is specialised on, and the heads if the mask reads them."""
        kv_heads = self.kv_heads if self.mask(_SMOKE_TOKENS).per_head else 1
        heads = self.heads // self.kv_heads * kv_heads
        batch = min(self.batch, 2) if self.queries else 1
        return replace(self, batch=batch, tokens=_SMOKE_TOKENS, heads=heads, kv_heads=kv_heads)

    def ask(self, command: str, *options: str) -> Any:
        """The JSON that a subcommand of `lacuna` prints for this problem."""
        pattern = self.mask(self.tokens).pattern
        sizes = {"batch": self.batch, "tokens": self.tokens, "queries": self.q_len, "heads": self.heads}
        sizes |= {"kv-heads": self.kv_heads, "dim": self.dim, "page-size": self.page_size}
        words = [str(lacuna_native.folder() / "lacuna"), command, pattern.source, "--json", *options]
        words += [f"--set={name}={value}" for name, value in pattern.parameters.items()]
        words += [f"--{name}={size}" for name, size in sizes.items()]
        words.append(f"--dtype={'fp16' if self.dtype is torch.float16 else 'bf16'}")
        return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


PREFILL = {
    "dense": Case(2, 8192, 16, 16, 128, masks.dense(), 1.55),
    "causal": Case(1, 32768, 32, 8, 128, masks.causal(), 12.6),
    "mistral": Case(1, 32768, 32, 8, 128, masks.sliding(4096), 3.10),
    "gemma3": Case(1, 32768, 32, 16, 128, masks.sliding(1024), 0.92),
    "gpt-oss": Case(1, 32768, 64, 8, 64, masks.sliding(128), 0.22),
    "local": Case(4, 16384, 12, 12, 64, masks.local(256), 0.26),
    "streaming": Case(1, 32768, 32, 8, 128, masks.streaming(4, 1020), 0.95),
    "documents": Case(1, 32768, 32, 8, 128, masks.documents(), 0.92),
    "longformer": Case(8, 4096, 12, 12, 64, masks.longformer(256, 64), 0.17),
    "longformer-scattered": Case(2, 16384, 12, 12, 64, masks.scattered_longformer(256, 64), 0.20),
    "bigbird-block": Case(8, 4096, 12, 12, 64, masks.bigbird(64, 1, 1, 1, 3), 0.17),
    "bigbird-token": Case(2, 16384, 12, 12, 64, masks.bigbird(1, 32, 64, 0, 64), 1.50),
    "blocks-and-columns": Case(1, 16384, 16, 16, 128, masks.blocks_and_columns(128), 0.08),
    "strided": Case(1, 16384, 16, 16, 128, masks.strided(128), 0.16),
    "fixed": Case(1, 16384, 16, 16, 128, masks.fixed(128, 16), 0.30),
    "dilated": Case(1, 32768, 16, 16, 128, masks.dilated(512, 4), 0.29),
    "longnet": Case(1, 32768, 16, 16, 128, masks.longnet(2048, 5, 16), 0.95),
    "image-2d": Case(4, 16384, 8, 8, 64, masks.neighbourhood((128, 128), (13, 13)), 0.20),
    "video-3d": Case(1, 32768, 24, 24, 128, masks.neighbourhood((16, 32, 64), (7, 15, 15)), 3.20),
}

TRAINING = {name: replace(case, backward=True, target_ms=None) for name, case in PREFILL.items()}

DECODING = {
    "32x4k": Case(32, 4096, 32, 8, 128, masks.causal(), queries=1),
    "1x128k": Case(1, 131072, 32, 8, 128, masks.causal(), queries=1),
    "1x4k": Case(1, 4096, 32, 8, 128, masks.causal(), queries=1),
    "128x128": Case(128, 128, 64, 8, 64, masks.causal(), queries=1),
} | {
    f"paged-{batch}x{tokens // 1024}k-q{queries}": Case(
        batch, tokens, 32, 8, 128, masks.causal(), queries=queries, page_size=16
    )
    for batch, tokens in ((64, 4096), (256, 1024))
    for queries in (1, 8)
}

WIDTH = {
    "causal-512": Case(16, 512, 32, 8, 128, masks.causal()),
    "local-1024": Case(16, 1024, 12, 12, 64, masks.local(64)),
    "window-2048": Case(2, 2048, 32, 8, 128, masks.sliding(512)),
    "million": Case(1, 1 << 20, 4, 1, 128, masks.sliding(1024)),
    "odd-causal": Case(3, 4099, 16, 4, 128, masks.causal()),
    "odd-strided": Case(1, 10007, 16, 16, 128, masks.strided(100)),
    "dim-96": Case(1, 16384, 32, 32, 96, masks.sliding(2047)),
    "dim-256": Case(1, 16384, 16, 8, 256, masks.sliding(1024)),
    "ratio-5": Case(1, 16384, 40, 8, 128, masks.sliding(2048)),
    "ratio-7": Case(1, 16384, 28, 4, 128, masks.sliding(2048)),
    "fp16": Case(1, 16384, 32, 8, 128, masks.sliding(4096), dtype=torch.float16),
    "soft-cap": Case(1, 16384, 32, 16, 128, masks.soft_capped(50.0, 4096)),
    **{name: Case(1, 16384, 16, 16, 128, mask) for name, mask in OWN_MASKS.items()},
    **{
        f"portable-{name}": replace(PREFILL[name], portable=True, target_ms=None)
        for name in ("mistral", "local", "strided")
    },
}
