"""The compiler of this process, and its plans: one for each pattern, family of problems, device and class of sizes."""

import os
from ctypes import byref, c_void_p
from typing import NamedTuple

import torch

import lacuna_native
from lacuna import _device
from lacuna import _structs as c
from lacuna._library import failure, invoke, library, lock
from lacuna._scripts import Script

_WORKSPACE_ALIGNMENT_BYTES = 256
_OPERATIONS = ("attention", "backward", "merge", "append", "linear")

# Indexed by the bits of size - 1. Lengths part at 1, 16, 256, 1024 and 4096, then at every power of two.
_LENGTH_CLASSES = (0, *[4] * 4, *[8] * 4, 10, 10, 12, 12, *range(13, 65))
_BATCH_CLASSES = (0, *[3] * 3, *[6] * 3, *[7] * 58)


class Shape(NamedTuple):
    """The fields of a lacuna_problem that tensors decide. The last three are typical sizes."""

    dtype: int
    heads: int
    kv_heads: int
    dim: int
    value_dim: int
    page_size: int
    batch: int
    q_len: int
    k_len: int

    def problem(self, operation: int, options: int) -> c.Problem:
        """The whole problem."""
        return c.Problem(operation=operation, options=options, **self._asdict())


class Plan:
    """Kernels that are loaded on a device. They stay loaded, as a captured graph may still launch them."""

    def __init__(self, handle: c_void_p) -> None:
        details = library.lacuna_plan_info(handle).contents
        self._handle = handle
        self.operation: str = _OPERATIONS[details.problem.operation]
        self.pattern: str = os.fsdecode(b" ".join([details.problem.pattern, details.problem.parameters])).strip()
        self.device: int = details.device
        self.deterministic = details.problem.operation != c.BACKWARD or bool(details.problem.options & c.DETERMINISTIC)
        self.variant: str = details.variant.decode()
        self.origin: str = details.origin_text.decode()  # such as "nearest size" or "cost model"

    def __repr__(self) -> str:
        return f"<lacuna.Plan {self.operation} {self.pattern}: {self.variant} ({self.origin})>"

    def run(self, call: c.Call, device: torch.device) -> None:
        """Launches on the current stream, with a workspace that PyTorch's allocator orders on that stream."""
        arguments, address = byref(call), 0
        size = library.lacuna_workspace_bytes(self._handle, arguments)
        if size:
            workspace = torch.empty(size + _WORKSPACE_ALIGNMENT_BYTES, dtype=torch.uint8, device=device)
            address = workspace.data_ptr()
            address += -address % _WORKSPACE_ALIGNMENT_BYTES
        error = c.Error()
        if library.lacuna_run(self._handle, arguments, address, size, _device.current_stream(device), byref(error)):
            raise failure(error)


_compiler = c_void_p()
_plans: dict[tuple[object, ...], Plan] = {}


def set_database(path: str | os.PathLike[str] | None) -> None:
    """Takes kernels from this file, and stores new ones there. None means $LACUNA_DB or the user's cache."""
    nvrtc, opened = lacuna_native.find_nvrtc(), c_void_p()
    options = c.CompilerOptions(None if path is None else os.fsencode(path), nvrtc and os.fsencode(nvrtc))
    with lock:
        invoke(library.lacuna_compiler_open, options, byref(opened))
        library.lacuna_compiler_close(_compiler)
        _compiler.value = opened.value
        forget_plans()


def compiler_handle() -> c_void_p:
    """The lacuna_compiler, opened on first use."""
    with lock:
        if not _compiler:
            set_database(None)
    return _compiler


def compile_count() -> int:
    """The CUDA sources that this process has compiled for the current database."""
    with lock:
        return int(library.lacuna_compile_count(_compiler)) if _compiler else 0


def loaded_plans() -> list[Plan]:
    """The plans in use, oldest first. Each tells its variant, and whether that was tuned."""
    return list(_plans.values())


def forget_plans() -> None:
    """Makes later calls ask the database again."""
    _plans.clear()


def get_plan(script: Script | None, operation: int, options: int, shape: Shape, device: int) -> Plan:
    """A plan is right at every size, so the first call in a class of sizes picks the plan for all of them."""
    sizes = options & c.PINNED or (
        _BATCH_CLASSES[(shape.batch - 1).bit_length()],
        _LENGTH_CLASSES[(shape.q_len - 1).bit_length()],
        _LENGTH_CLASSES[((shape.k_len - 1) | 255).bit_length()],
    )
    key = (script and script.hash, operation, options, device, shape[:6], sizes)
    if plan := _plans.get(key):
        return plan
    with lock:
        if key not in _plans:  # Another thread may have got here first.
            pattern, problem, handle = script and script.handle, shape.problem(operation, options), c_void_p()
            invoke(library.lacuna_compiler_prepare, compiler_handle(), pattern, problem, device, None, byref(handle))
            _plans[key] = Plan(handle)
        return _plans[key]
