"""Masks that Lacuna does not ship: the scripts in patterns/, spelt as a user might, each with a PyTorch predicate."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import lacuna
from bench import machine
from bench.masks import Builder, Count, Mask, packed_documents


def _script(name: str) -> lacuna.Pattern:
    return lacuna.Pattern(Path(__file__).parent / "patterns" / f"{name}.lua")


def _any_length(name: str, count: Count, per_head: bool = False) -> Builder:
    return lambda n: Mask(_script(name), count, per_head=per_head)


def _block_diffusion(n: int) -> Mask:
    half = n // 2

    def count(h: Any, q: Tensor, k: Tensor) -> Tensor:
        noised = (q < half) & (k < half) & (q // 16 == k // 16)
        context = (q < half) & (k >= half) & (k - half < q // 16 * 16)
        clean = (q >= half) & (k >= half) & (k - half < (q - half) // 16 * 16 + 16)
        return noised | context | clean

    return Mask(_script("block_diffusion"), count)


def _shifted_windows(h: Any, q: Tensor, k: Tensor) -> Tensor:
    return ((q + 1024) // 2048 == (k + 1024) // 2048) & ((q % 128 + 8) // 16 == (k % 128 + 8) // 16)


def _axial(h: Any, q: Tensor, k: Tensor) -> Tensor:
    return (q // 128 == k // 128) | ((q - k) % 128 == 0)


def _log_sparse(h: Any, q: Tensor, k: Tensor) -> Tensor:
    distance = q - k
    return (k <= q) & (distance <= 16384) & ((distance < 128) | (distance & (distance - 1) == 0))


def _head_windows(h: Any, q: Tensor, k: Tensor) -> Tensor:
    turn, distance = h % 4, q - k
    near: Tensor = (distance < 256) | ((turn == 2) & (distance < 512)) | ((turn == 3) & (distance < 1024))
    far: Tensor = (turn == 0) & (distance < 8192)
    return (k <= q) & (near | far | (k < 16))


def _landmarks(h: Any, q: Tensor, k: Tensor) -> Tensor:
    return (k <= q) & ((k >= q // 200 * 200 - 200) | (k % 200 == 199))


def _video_frames(h: Any, q: Tensor, k: Tensor) -> Tensor:
    start = q // 576 * 576
    return (k < start + 576) & ((k >= start - 576) | (k < 576) | (q % 576 == k % 576))


def _growing_window(h: Any, q: Tensor, k: Tensor) -> Tensor:
    return (k <= q) & (q - k < 2048) & (8 * (q - k - 127) <= q)


def _shared_prompt(n: int) -> Mask:
    (offsets, ids), length = packed_documents(n), min(700, n // 4)
    inputs = {"answers": offsets, "prompt": torch.tensor([length], dtype=torch.int32, device=machine.device())}
    return Mask(_script("shared_prompt"), lambda h, q, k: (k <= q) & ((k < length) | (ids[q] == ids[k])), inputs)


def _ring_window(n: int) -> Mask:
    return Mask(_script("ring_window"), lambda h, q, k: (q - k + 384 + n) % n <= 768)


OWN_MASKS: dict[str, Builder] = {
    "block-diffusion": _block_diffusion,
    "shifted-windows": _any_length("shifted_windows", _shifted_windows),
    "axial": _any_length("axial", _axial),
    "log-sparse": _any_length("log_sparse", _log_sparse),
    "head-windows": _any_length("head_windows", _head_windows, per_head=True),
    "landmarks": _any_length("landmarks", _landmarks),
    "video-frames": _any_length("video_frames", _video_frames),
    "growing-window": _any_length("growing_window", _growing_window),
    "shared-prompt": _shared_prompt,
    "ring-window": _ring_window,
}
