"""The ctypes structs and calls against the C headers."""

import ast
import ctypes
import re
import subprocess
from pathlib import Path

from lacuna import _structs

ROOT = Path(__file__).parents[2]

HEADERS = [ROOT / "include/lacuna.h", ROOT / "include/lacuna_analysis.h", ROOT / "include/lacuna_compiler.h"]


def facts():
    for name, value in vars(_structs).items():
        if name.isupper() and isinstance(value, int):
            yield f"LACUNA_{name} == {value}"
        elif isinstance(value, type) and value.__module__ == _structs.__name__ and hasattr(value, "_fields_"):
            struct = "lacuna" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
            yield f"sizeof({struct}) == {ctypes.sizeof(value)}"
            for field, _ in value._fields_:
                yield f"offsetof({struct}, {field}) == {getattr(value, field).offset}"
                yield f"sizeof((({struct} *)0)->{field}) == {getattr(value, field).size}"


def test_every_field_and_constant_matches_the_headers():
    checks = [f'_Static_assert({fact}, "{fact}");' for fact in facts()]
    assert len(checks) > 200
    command = [
        "cc",
        "-fsyntax-only",
        *(f"-I{header.parent}" for header in HEADERS),
        "-include",
        HEADERS[-1],
        "-xc",
        "-",
    ]
    result = subprocess.run(command, input="\n".join(checks), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_calls_give_as_many_arguments_as_the_headers_declare():
    headers = "".join(header.read_text() for header in HEADERS)
    declared = {name: text.count(",") + 1 for name, text in re.findall(r"LACUNA_API [^(;]*?(\w+)\(([^;]*)\);", headers)}
    nodes = [node for path in (ROOT / "python/lacuna").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node).startswith("invoke(library.")]
    assert len(calls) > 5
    for call in calls:  # The function takes the place of the error, which `invoke` adds.
        assert len(call.args) == declared[call.args[0].attr], ast.unparse(call)
