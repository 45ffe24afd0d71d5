"""The data that a pattern declares with `input`: its shapes, its types, and its description for a call."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._tensors import as_int32, require_device


class Declaration(NamedTuple):
    """One input. Its axes run up to the columns; leading ones may be left out, or be 1, to share the data."""

    name: str
    kind: int
    axes: tuple[str, ...]


_AXES = {
    c.INPUT_SCALAR: ("batch",),
    c.INPUT_FLAGS: ("batch", "token"),
    c.INPUT_INTEGERS: ("batch", "token"),
    c.INPUT_SEGMENTS: ("batch", "offset"),
    c.INPUT_LIST: ("batch", "query", "entry"),
    c.INPUT_MASK: ("batch", "query", "key"),
    c.INPUT_FLOATS: ("head",),
}


def declaration_of(declared: c.InputDeclaration) -> Declaration:
    """Copies what the compiler reports."""
    axes: tuple[str, ...] = _AXES[declared.kind]
    if declared.kind == c.INPUT_LIST and declared.sharing != c.SHARED_BY_HEADS:
        axes = ("batch", "head" if declared.sharing == c.PER_HEAD else "kv_head", *axes[1:])
    return Declaration(declared.name.decode(), declared.kind, axes)


def _converted(declared: Declaration, tensor: Tensor) -> Tensor:
    if declared.kind in (c.INPUT_FLAGS, c.INPUT_MASK):
        if tensor.is_floating_point():
            raise TypeError(f"the input '{declared.name}' is {tensor.dtype}, but must hold booleans or integers")
        tensor = tensor if tensor.itemsize == 1 else tensor != 0
    elif declared.kind == c.INPUT_FLOATS:
        tensor = tensor if tensor.dtype is torch.float32 else tensor.float()
    else:
        tensor = as_int32(f"the input '{declared.name}'", tensor)
    return tensor.contiguous() if declared.kind != c.INPUT_SCALAR and tensor.stride()[-1:] != (1,) else tensor


@functools.lru_cache(maxsize=256)
def _layout(
    declared: Declaration, shape: tuple[int, ...], strides: tuple[int, ...], call_sizes: tuple[tuple[str, int], ...]
) -> tuple[int, ...]:
    """The fields of a lacuna_input that follow its address."""
    axes, sizes = declared.axes, dict(call_sizes)
    fits = len(shape) <= len(axes) and all(axis in sizes for axis in axes[: len(axes) - len(shape)])
    steps, rows, columns = {"batch": 0, "head": 0, "query": 0}, 1, 1
    for axis, extent, stride in zip(axes[len(axes) - len(shape) :], shape, strides, strict=False):
        if axis == "query":
            rows, steps[axis] = extent, stride
        elif axis not in sizes or declared.kind == c.INPUT_FLOATS:
            columns = extent
            fits &= extent == sizes.get(axis, extent)
        elif extent != 1:
            steps[axis.removeprefix("kv_")] = stride
            fits &= extent == sizes[axis]
    if not fits:
        wanted = ", ".join(f"{axis}={sizes[axis]}" if axis in sizes else axis for axis in axes)
        raise ValueError(f"the input '{declared.name}' has shape {list(shape)}, but must be [{wanted}]")
    return *steps.values(), rows, columns


def describe_inputs(
    declarations: tuple[Declaration, ...],
    given: Mapping[str, Tensor],
    sizes: Mapping[str, int],
    device: torch.device,
    out: Any,
) -> list[Tensor]:
    """Fills the C array `out`, and returns the tensors that it points into. `sizes` has batch, head and kv_head."""
    names = [declared.name for declared in declarations]
    if given.keys() != set(names):
        raise ValueError(f"the pattern takes the inputs {names}, as tensors, but was given {list(given)}")
    tensors, call_sizes = [], tuple(sizes.items())
    for index, declared in enumerate(declarations):
        tensor = _converted(declared, given[declared.name])
        require_device(declared.name, tensor, device)
        out[index] = (tensor.data_ptr(), *_layout(declared, tensor.shape, tensor.stride(), call_sizes))
        tensors.append(tensor)
    return tensors
