"""The device and stream that a tensor's work goes to. Only this file knows of the tests' simulated GPU."""

import functools

import torch

from lacuna import _structs as c
from lacuna._library import LacunaError, invoke, library


@functools.cache
def _is_simulated() -> bool:
    info = c.DeviceInfo()
    try:
        invoke(library.lacuna_device_describe, 0, info)
    except LacunaError:
        return False
    return bool(info.simulated)


def ordinal_of(tensor: torch.Tensor) -> int:
    """The GPU that holds a tensor. The simulator, which is never installed, reads host memory."""
    if tensor.is_cuda:
        return tensor.get_device()
    if tensor.is_cpu and _is_simulated():
        return 0
    raise ValueError(f"Lacuna runs only on NVIDIA GPUs, but the tensors are on '{tensor.device}'; use .to('cuda')")


def current_stream(device: torch.device) -> int:
    """The handle of PyTorch's current stream, without the cost of a torch.cuda.Stream."""
    return 0 if device.index is None else torch._C._cuda_getCurrentRawStream(device.index)
