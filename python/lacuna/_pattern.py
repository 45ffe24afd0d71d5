"""Pattern: a script with its parameters, and ways to look at it that need no GPU."""

import json
import os
import struct
import zlib
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._inputs import describe_inputs
from lacuna._library import invoke, library, lock
from lacuna._scripts import Script, Value, is_file, load_script, shipped_names, spell_parameters
from lacuna._tensors import require_tensors

_NOTEBOOK_TOKENS = 16384


def shipped_patterns() -> list[str]:
    """The names that stand for a pattern with no file."""
    return list(shipped_names())


@dataclass(frozen=True)
class Picture:
    """The score matrix in cells, with queries down and keys across. A notebook shows it."""

    density: Tensor  # the visible share of each cell, from 0 to 1

    def png(self) -> bytes:
        """A grey image, dark where keys are visible. A cell with any visible key stands out from the empty ones."""
        grey = torch.where(self.density > 0, 200 * (1 - self.density), 255).to(torch.uint8)
        rows = b"".join(b"\0" + bytes(row) for row in grey.tolist())
        header = struct.pack(">2I5B", grey.shape[1], grey.shape[0], 8, 0, 0, 0, 0)
        chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
        framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    _repr_png_ = png


def _problem(tokens: int, queries: int | None, heads: int, dim: int = 128) -> c.Problem:
    queries = tokens if queries is None else queries
    if not (0 < tokens <= c.MAX_LENGTH and 0 < queries <= c.MAX_LENGTH):
        raise ValueError(f"tokens ({tokens}) and queries ({queries}) must be from 1 to 2^30")
    return c.Problem(heads=heads, kv_heads=heads, dim=dim, batch=1, q_len=queries, k_len=tokens)


class Pattern:
    """A shipped name, the path of a Lua file, or Lua text, with values for its parameters.

    A pattern from a file follows edits to that file and to the helpers that it requires.
    """

    def __init__(self, source: str | os.PathLike[str], /, **parameters: Value) -> None:
        self.source = os.fspath(source)
        self.settings = spell_parameters(parameters)
        if not torch.compiler.is_compiling():
            if is_file(self.source) or not isinstance(source, str):
                self.source = os.path.abspath(self.source)
            self._script()

    def _script(self) -> Script:
        return load_script(self.source, self.settings)

    @property
    def name(self) -> str:
        """The shipped name, the file's stem, or "text"."""
        return self._script().name

    @property
    def parameters(self) -> dict[str, str]:
        """Every parameter, defaults included, as the `lacuna` command spells it."""
        return dict(setting.split("=", 1) for setting in self._script().parameters.split())

    @property
    def inputs(self) -> dict[str, tuple[str, ...]]:
        """The tensors that each call must give, with their axes."""
        return {declared.name: declared.axes for declared in self._script().inputs}

    @property
    def hash(self) -> str:
        """Identifies what the pattern means, whatever its spelling."""
        return self._script().hash

    def _ask(self, function: Any, problem: c.Problem, head: int, given: Mapping[str, Tensor] | None, *out: Any) -> None:
        script, view = self._script(), c.Slice(head=head)
        on_host = {name: tensor.detach().cpu() for name, tensor in (given or {}).items()}
        inputs = (c.Input * c.MAX_INPUTS)()
        if on_host:
            sizes = {"batch": 1, "head": problem.heads, "kv_head": problem.kv_heads}
            view.tensors = describe_inputs(script.inputs, on_host, sizes, torch.device("cpu"), inputs)
            view.inputs = inputs
        invoke(function, script.handle, problem, view, *out)

    def count_pairs(
        self,
        tokens: int,
        *,
        queries: int | None = None,
        head: int = 0,
        heads: int = 8,
        inputs: Mapping[str, Tensor] | None = None,
    ) -> int:
        """The visible pairs of a query and a key, for one head of one sequence. Inputs default to samples."""
        counts = c.Counts()
        self._ask(library.lacuna_count_pairs, _problem(tokens, queries, heads), head, inputs, counts)
        return int(counts.pairs)

    def picture(
        self,
        tokens: int = _NOTEBOOK_TOKENS,
        *,
        queries: int | None = None,
        head: int = 0,
        heads: int = 8,
        inputs: Mapping[str, Tensor] | None = None,
        pixels: int = 384,
    ) -> Picture:
        """Draws one head of one sequence, in at most `pixels` cells each way. Inputs default to samples."""
        problem = _problem(tokens, queries, heads)
        shape = min(pixels, problem.q_len), min(pixels, problem.k_len)
        cells = torch.empty(shape, dtype=torch.float32, device="cpu")
        self._ask(library.lacuna_density_picture, problem, head, inputs, *shape, c_void_p(cells.data_ptr()))
        return Picture(cells)

    def explain(
        self, tokens: int, *, queries: int | None = None, heads: int = 8, dim: int = 128, arch: int = 90
    ) -> dict[str, Any]:
        """How the pattern is split into passes and parts, as from `lacuna explain --json`."""
        script, text = self._script(), c_char_p()
        invoke(library.lacuna_explain, script.handle, _problem(tokens, queries, heads, dim), arch, None, byref(text))
        try:
            return dict(json.loads(text.value or b""))
        finally:
            library.lacuna_free(text)

    def _retention(self) -> c.Retention:
        with lock:
            retention: c.Retention = library.lacuna_pattern_retention(self._script().handle)
        return retention

    def dead_keys(self, next_query: int) -> range:
        """The keys that no query from this position on can see. Their pages can be freed."""
        dead = library.lacuna_dead_keys(byref(self._retention()), next_query)
        return range(dead.first, dead.end)

    def rolling_cache(self, queries: int = 1) -> tuple[int, int]:
        """The least slots of a rolling cache, and its rolling_keep, for calls of up to this many queries."""
        retention = self._retention()
        slots = library.lacuna_rolling_capacity(byref(retention), queries)
        if not slots:
            raise ValueError(f"{self} cannot use a rolling cache: it may look back at any key")
        return slots, retention.keep

    def __repr__(self) -> str:
        return f"<lacuna.Pattern {self.name} {self._script().parameters}".rstrip() + ">"

    def _repr_png_(self) -> bytes:
        return self.picture().png()


PatternLike = Pattern | str | os.PathLike[str]


def bind(
    pattern: PatternLike, arguments: Mapping[str, Tensor | Value], inputs: Mapping[str, Tensor] | None
) -> tuple[str, str, dict[str, Tensor]]:
    """A call's source, parameters and inputs. Among its keyword arguments, the tensors are inputs."""
    if isinstance(pattern, Pattern):
        source, settings = pattern.source, pattern.settings
    elif isinstance(pattern, str):
        source, settings = pattern, ""
    elif isinstance(pattern, os.PathLike):
        source, settings = os.path.join(".", pattern), ""
    else:
        raise TypeError(f"a pattern is a name, a path, Lua text or a lacuna.Pattern, not a {type(pattern).__name__}")
    tensors: dict[str, Tensor] = {}
    parameters = {}
    if inputs:
        require_tensors(**inputs)
        tensors.update(inputs)
    for name, value in arguments.items():
        if isinstance(value, Tensor):
            tensors[name] = value
        else:
            parameters[name] = value
    return source, f"{settings} {spell_parameters(parameters)}" if parameters else settings, tensors
