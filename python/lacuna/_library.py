"""Loads the C library, and turns its errors into exceptions."""

import threading
from ctypes import CDLL, POINTER, Structure, byref, c_bool, c_char_p, c_size_t, c_void_p
from typing import Any

import lacuna_native
from lacuna import _structs as c


class LacunaError(RuntimeError):
    """What the C library refused or failed to do."""


class PatternError(LacunaError):
    """A Lua script or its parameters are wrong, or cannot be compiled."""


# The compiler library holds the runtime too.
library = CDLL(str(lacuna_native.folder() / "liblacuna-compiler.so"))

library.lacuna_version.restype = c_char_p
library.lacuna_plan_info.restype = POINTER(c.PlanDetails)
library.lacuna_workspace_bytes.restype = c_size_t
library.lacuna_run.argtypes = [c_void_p, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p]
library.lacuna_pattern_retention.restype = c.Retention
library.lacuna_dead_keys.restype = c.Range
library.lacuna_shipped_pattern.restype = c_bool

version: str = library.lacuna_version().decode()

# One thread at a time may use a pattern or the compiler. Running a plan needs no lock.
lock = threading.RLock()


def failure(error: c.Error) -> LacunaError:
    """The exception for an error that a C function filled in."""
    return (PatternError if error.status == c.PATTERN else LacunaError)(error.message.decode(errors="replace"))


def invoke(function: Any, *arguments: object) -> None:
    """Calls a C function whose last parameter is its error. Structs go by reference; a plain int is a C int."""
    error = c.Error()
    with lock:
        if function(*(byref(x) if isinstance(x, Structure) else x for x in arguments), byref(error)):
            raise failure(error)
