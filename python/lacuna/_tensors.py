"""Describing tensors to the kernels. `head_first` tells [batch, head, token, dim] from [batch, token, head, dim]."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.autograd import forward_ad

Layout = Literal["bhtd", "bthd"]
Description = tuple[int, int, int, int]  # the fields of a lacuna_tensor

_ROW_ALIGNMENT_BYTES = 16


def is_head_first(layout: str) -> bool:
    """Reads the `layout` argument."""
    if layout not in ("bhtd", "bthd"):
        raise ValueError(f"layout is {layout!r}, but must be 'bhtd' ([batch, head, token, dim]) or 'bthd'")
    return layout == "bhtd"


def is_traced(tensor: Tensor) -> bool:
    """Whether work must go through the dispatcher, for a tracer or for a subclass such as a fake tensor.

    A tracer of real tensors, such as make_fx, would otherwise record an empty output and no kernel.
    """
    return (
        torch.compiler.is_compiling()
        or type(tensor) not in (Tensor, torch.nn.Parameter)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def needs_derivative(*tensors: Tensor) -> bool:
    """Whether autograd follows any of these, in reverse or in forward mode."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(x).tangent is not None for x in tensors)


def require_tensors(**given: object) -> None:
    """Names an argument of another type, such as a list or a NumPy array."""
    for name, value in given.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a torch.Tensor, not {type(value).__name__}")


def autocast_dtype(tensor: Tensor) -> torch.dtype | None:
    """None if autocast is off for the tensor's device."""
    kind = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


def read_scale(scale: float | None) -> float:
    """The `scale` argument, or 0 for the default."""
    if scale is None:
        return 0.0
    if isinstance(scale, Tensor):
        raise TypeError("scale must be a number; for one that is learned, multiply q by it and give scale=1")
    if not 0 < scale < math.inf:
        raise ValueError(f"scale is {scale}, but must be positive and finite")
    return scale


def extents(tensor: Tensor, head_first: bool) -> tuple[int, int, int, int]:
    """(batch, tokens, heads, dim). A packed tensor, [token, head, dim], has a batch of 1."""
    shape = tensor.shape
    if len(shape) == 4:
        batch, first, second, dim = shape
        return (batch, second, first, dim) if head_first else (batch, first, second, dim)
    if len(shape) == 3:
        return 1, shape[0], shape[1], shape[2]
    raise ValueError(f"a tensor has shape {list(shape)}, but needs four dimensions, or three if it is packed")


def has_usable_rows(tensor: Tensor) -> bool:
    """Whether every row is contiguous and aligned."""
    strides = tensor.stride()
    combined = strides[0] | strides[1] | strides[-2]
    return strides[-1] == 1 and (combined * tensor.itemsize | tensor.data_ptr()) % _ROW_ALIGNMENT_BYTES == 0


def with_usable_rows(tensor: Tensor) -> Tensor:
    """The tensor itself, or a copy if the kernels cannot read its rows."""
    return tensor if has_usable_rows(tensor) else tensor.clone(memory_format=torch.contiguous_format)


def describe(tensor: Tensor, head_first: bool) -> Description:
    """For a tensor of rows, such as q."""
    strides = tensor.stride()
    if len(strides) == 3:
        return tensor.data_ptr(), 0, strides[0], strides[1]
    batch, first, second, _ = strides
    return (tensor.data_ptr(), batch, second, first) if head_first else (tensor.data_ptr(), batch, first, second)


def describe_lse(lse: Tensor, head_first: bool) -> Description:
    """For a tensor with one number in place of each row."""
    strides = lse.stride()
    if len(strides) == 2:
        return lse.data_ptr(), 0, strides[0], strides[1]
    batch, first, second = strides
    return (lse.data_ptr(), batch, second, first) if head_first else (lse.data_ptr(), batch, first, second)


def new_rows(like: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    """An empty tensor with rows of `dim`, whose heads and tokens lie in memory in the same order as those of `like`."""
    shape, strides = like.shape, like.stride()
    if len(shape) != 4:
        return like.new_empty((*shape[:-1], dim), dtype=dtype)
    batch, first, second, _ = shape
    inner = (dim, first * dim) if strides[1] < strides[2] else (second * dim, dim)
    return like.new_empty_strided((batch, first, second, dim), (first * second * dim, *inner, 1), dtype=dtype)


def new_lse(like: Tensor) -> Tensor:
    """An empty float32 for each row of `like`."""
    return like.new_empty(*like.shape[:-1], dtype=torch.float32)


def require_device(name: str, tensor: Tensor, device: torch.device) -> None:
    """Kernels take bare addresses, so nothing else would notice a tensor on another device."""
    if not isinstance(tensor, Tensor):
        require_tensors(**{name: tensor})
    if tensor.device != device:
        raise ValueError(f"{name} is on '{tensor.device}', but must be on '{device}'")


def as_int32(name: str, tensor: Tensor) -> Tensor:
    """Converts other integers."""
    if tensor.dtype is torch.int32:
        return tensor
    if tensor.is_floating_point():
        raise TypeError(f"{name} is {tensor.dtype}, but must hold integers")
    return tensor.int()
