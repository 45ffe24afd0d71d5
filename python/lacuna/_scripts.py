"""Loading Lua scripts, once for each source and parameters, and again when one of their files is edited."""

import functools
import itertools
import os
import re
import weakref
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p, create_string_buffer

import torch

from lacuna import _structs as c
from lacuna._inputs import declaration_of
from lacuna._library import invoke, library

Value = bool | int | float | str | Sequence[int] | Sequence[float] | None


def _spell(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (list, tuple)):
        return "x".join([_spell(item) for item in value])
    if torch.compiler.is_compiling() and not isinstance(value, str):
        # A parameter is compiled into the kernel, so it cannot stay symbolic.
        value = torch.fx.experimental.symbolic_shapes.guard_scalar(value)  # type: ignore[arg-type]
    return f"{value}"


def spell_parameters(parameters: Mapping[str, object]) -> str:
    """Parameters as the compiler reads them: "window=128 grid=16x32"."""
    settings = [f"{name}={_spell(value)}" for name, value in parameters.items()]
    for setting in settings:
        if not setting.isprintable() or " " in setting:
            raise ValueError(f"{setting!r}: a parameter is a number, a list of numbers, a boolean, None or one word")
    return " ".join(settings)


@functools.cache
def shipped_names() -> tuple[str, ...]:
    """In alphabetical order."""
    name, script, names = create_string_buffer(c.NAME_BYTES), c_char_p(), list[str]()
    while library.lacuna_shipped_pattern(len(names), name, byref(script)):
        names.append(name.value.decode())
    return tuple(names)


def is_file(source: str) -> bool:
    """A shipped name wins over a file of that name, as in the `lacuna` command."""
    return source not in shipped_names() and os.path.isfile(source)


def _stamp(path: str | bytes) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Script:
    """A loaded lacuna_pattern."""

    def __init__(self, source: str, parameters: str) -> None:
        if "\0" in source:
            raise ValueError("a pattern's name, path or text cannot hold a null character")
        self.stamps: dict[str | bytes, object] = {source: _stamp(source)} if is_file(source) else {}
        self.handle = c_void_p()
        if not self.stamps and re.search(r"\breturn\b|\n", source):
            text = source.encode()
            arguments: tuple[object, ...] = (library.lacuna_pattern_load_text, b"text", text, c_size_t(len(text)))
        else:
            arguments = (library.lacuna_pattern_load, os.fsencode(source))
        invoke(*arguments, parameters.encode(), byref(self.handle))
        weakref.finalize(self, library.lacuna_pattern_free, self.handle).atexit = False

        details = c.PatternDetails()
        library.lacuna_pattern_info(self.handle, byref(details))
        self.name: str = os.fsdecode(details.name)
        self.parameters: str = details.parameters.decode()
        self.hash: str = details.hash.decode()
        self.is_layer: bool = details.is_layer
        self.inputs = tuple(map(declaration_of, details.inputs[: details.input_count]))
        self.sinks: str | None = self.inputs[details.sink_input].name if details.sink_input >= 0 else None
        helpers = itertools.takewhile(bool, details.helpers) if details.helpers else ()
        self.stamps.update({path: _stamp(path) for path in helpers})


_scripts: dict[tuple[str, str], Script] = {}


def load_script(source: str, parameters: str) -> Script:
    """`source` is a shipped name, a path or Lua text."""
    script = _scripts.get((source, parameters))
    if script is None or (script.stamps and any(_stamp(path) != stamp for path, stamp in script.stamps.items())):
        script = _scripts[source, parameters] = Script(source, parameters)
    return script
