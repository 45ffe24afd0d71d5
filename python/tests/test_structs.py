"""The ctypes structs against the C headers."""

import ctypes
import re
import subprocess
from pathlib import Path

from lacuna import _structs

ROOT = Path(__file__).parents[2]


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
    command = ["cc", "-fsyntax-only", f"-I{ROOT}/runtime", "-include", ROOT / "tuner/lacuna_compiler.h", "-xc", "-"]
    result = subprocess.run(command, input="\n".join(checks), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
