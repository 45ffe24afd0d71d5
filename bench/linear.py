"""Measures linear layers on a GPU against their goals, beside flash-linear-attention if that is installed.

The goals: a prefill with a scalar decay takes at most twice the time of moving its tensors once, and beats Lacuna's
causal attention from 2,048 tokens; a decoding step moves its state at 80% of the bandwidth.
"""

import argparse
import importlib
import json
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import lacuna
from bench import machine, results, timing

FLOOR_GOAL, BANDWIDTH_GOAL, OVERTAKING_TOKENS = 2.0, 0.8, 2048


class Layer(NamedTuple):
    """A layer at the sizes of a typical model."""

    name: str
    heads: int
    groups: int
    dim: int
    value_dim: int
    scalar_decay: bool
    peer: str | None  # its folder in fla.ops


LAYERS = (
    Layer("linear", 32, 32, 128, 128, True, "linear_attn"),
    Layer("retnet", 32, 32, 128, 128, True, "retention"),
    Layer("mamba2", 64, 8, 128, 64, True, "simple_gla"),
    Layer("gla", 16, 16, 128, 256, False, "gla"),
    Layer("rwkv6", 64, 64, 64, 64, False, "rwkv6"),
    Layer("mamba1", 64, 1, 16, 128, False, None),
    Layer("performer", 32, 32, 64, 64, False, None),
)


def make_arguments(layer: Layer, batch: int, tokens: int, device: str) -> dict[str, Any]:
    """Random tensors, as [batch, token, head, dim], and weights."""

    def rows(*shape: int) -> Tensor:
        return torch.randn(batch, tokens, *shape, device=device, dtype=torch.bfloat16)

    def weights(*shape: int) -> Tensor:
        return torch.randn(shape, device=device)

    heads, channels = layer.heads, layer.heads * layer.value_dim
    given = {"q": rows(layer.groups, layer.dim), "k": rows(layer.groups, layer.dim), "v": rows(heads, layer.value_dim)}
    if layer.name == "gla":
        given["gate"] = -rows(heads, layer.dim).abs() / 16
    elif layer.name == "rwkv6":
        given |= {"gate": rows(heads, layer.dim) - 3, "u": weights(heads, layer.dim)}
    elif layer.name == "mamba2":
        given |= {"gate": rows(heads) - 3, "A_log": weights(heads), "dt_bias": weights(heads), "D": weights(heads)}
    elif layer.name == "mamba1":
        given |= {"gate": rows(heads, layer.value_dim) - 3, "out_gate": rows(heads, layer.value_dim)}
        given |= {"A_log": weights(channels, layer.dim), "dt_bias": weights(channels), "D": weights(channels)}
    elif layer.name == "performer":
        given["projection"] = weights(256, layer.dim)
    return given


def peer_call(layer: Layer, given: dict[str, Any], state: Tensor | None) -> Callable[[], Any] | None:
    """The same recurrence in flash-linear-attention. Its feature map and gates are computed beforehand, untimed."""
    if layer.peer is None:
        return None
    try:
        module = importlib.import_module(f"fla.ops.{layer.peer}")
    except ImportError:
        return None
    function = getattr(module, f"{'chunk' if state is None else 'fused_recurrent'}_{layer.peer}")
    q, k = (given[name].repeat_interleave(layer.heads // layer.groups, 2) for name in "qk")
    if layer.name == "linear":
        q, k = (torch.nn.functional.elu(x) + 1 for x in (q, k))
    tensors = [q, k, given["v"]]
    if layer.name == "gla":
        tensors.append(given["gate"])
    elif layer.name == "rwkv6":
        tensors += [-given["gate"].exp(), given["u"].to(q.dtype)]
    elif layer.name == "mamba2":
        tensors.append(-given["A_log"].exp() * torch.nn.functional.softplus(given["gate"] + given["dt_bias"]))
    start = None if state is None else state[:, :, : layer.value_dim].mT.contiguous()
    # Its normaliser is a separate pass with no state, so it is left out, in the peer's favour.
    options = {"normalize": False} if layer.name == "linear" else {}
    return partial(function, *tensors, initial_state=start, output_final_state=True, **options)


def median_us(calls: dict[str, Callable[[], Any] | None]) -> dict[str, float]:
    """NaN in a smoke run, which times nothing."""
    times = timing.median_ms(calls)
    return {name: 1e3 * times.get(name, math.nan) for name, call in calls.items() if call}


def total_bytes(tensors: Iterable[Tensor | None]) -> int:
    """Of those that are present."""
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def measure_prefill(layer: Layer, tokens: int, bytes_per_us: float, tune: bool) -> dict[str, Any]:
    """Causal attention has as many heads of 128 as make up the layer's values."""
    given = make_arguments(layer, 1, tokens, machine.device())
    q, k, v = (torch.randn_like(given["v"]).view(1, tokens, -1, 128) for _ in range(3))
    if tune:
        lacuna.tune(pattern=layer.name, layout="bthd", **given)
        lacuna.tune(q, k, v, "causal", layout="bthd")
    ours = partial(lacuna.linear_attention, layer=layer.name, layout="bthd", **given)
    causal = partial(lacuna.attention, q, k, v, "causal", layout="bthd")
    floor_us = total_bytes([*given.values(), *ours()]) / bytes_per_us
    times = median_us({"lacuna_us": ours, "causal_us": causal, "fla_us": peer_call(layer, given, None)})
    row: dict[str, Any] = {"layer": layer.name, "tokens": tokens, **times, "floors": times["lacuna_us"] / floor_us}
    if layer.scalar_decay:
        row["near_floor"] = row["floors"] <= FLOOR_GOAL
    if tokens >= OVERTAKING_TOKENS:
        row["beats_causal"] = times["lacuna_us"] < times["causal_us"]
    return row


def measure_step(layer: Layer, batch: int, bytes_per_us: float, tune: bool) -> dict[str, Any]:
    """A step does the same work after any context, so the state is that of a short one."""
    _, state = lacuna.linear_attention(
        layer=layer.name, layout="bthd", **make_arguments(layer, batch, 32, machine.device())
    )
    given = make_arguments(layer, batch, 1, machine.device())
    if tune:
        lacuna.tune(pattern=layer.name, layout="bthd", **given)
    ours = partial(lacuna.linear_attention, layer=layer.name, layout="bthd", state=state, in_place=True, **given)
    times = median_us({"lacuna_us": ours, "fla_us": peer_call(layer, given, state)})
    share = 2 * total_bytes([state]) / times["lacuna_us"] / bytes_per_us
    return {
        "layer": layer.name,
        "batch": batch,
        **times,
        "bandwidth": share,
        "at_memory_speed": share >= BANDWIDTH_GOAL,
    }


def main() -> None:
    """Prints and stores a row for each measurement."""
    names = [layer.name for layer in LAYERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=names, default=names)
    parser.add_argument("--tokens", nargs="*", type=int, default=[2048, 8192, 32768], help="of a prefill")
    parser.add_argument("--batch", nargs="*", type=int, default=[64, 256], help="of a decoding step")
    parser.add_argument("--tune", action="store_true", help="tune each problem first")
    options = machine.parse_arguments(parser)
    if options.smoke:
        options.tokens, options.batch = [40], [2]
    bytes_per_us = math.nan if options.smoke else timing.bytes_per_ms() / 1e3

    def record(case: str, row: results.Row) -> None:
        print(f"{case}: {'ran' if options.smoke else json.dumps(row)}", flush=True)
        results.store(options.results, "linear", case, row)

    for layer in LAYERS:
        if layer.name in options.layers:
            for tokens in options.tokens:
                record(f"{layer.name}-{tokens}", measure_prefill(layer, tokens, bytes_per_us, options.tune))
            for batch in options.batch:
                record(f"{layer.name}-step-{batch}", measure_step(layer, batch, bytes_per_us, options.tune))


if __name__ == "__main__":
    main()
