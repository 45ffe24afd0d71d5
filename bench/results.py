"""The file of results for one GPU model: a section for each benchmark, and in it a row for each case."""

import datetime
import json
import re
from pathlib import Path
from typing import Any

import torch

from bench import machine

Row = dict[str, Any]


def file_stem() -> str:
    """Such as "h200" for the NVIDIA H200."""
    return "-".join(re.findall("[a-z0-9]+", machine.name().lower().removeprefix("nvidia")))


def store(folder: Path, section: str, case: str, row: Row) -> None:
    """Replaces one row and keeps the others, so that a run which is cut short loses nothing. Never on the simulator."""
    if machine.is_simulated():
        return
    path = folder / f"{file_stem()}.json"
    results: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {"gpu": machine.name()}
    conditions = {"date": datetime.date.today().isoformat(), "torch": torch.__version__}
    results.setdefault(section, {})[case] = row | conditions
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)
