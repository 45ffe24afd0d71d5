"""Adds the winners that `lacuna db export` printed to this GPU's file in tuned-db/, in place of older ones."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from bench import machine, results

_OUTCOME = ("variant", "time_us", "program", "pattern_hash", "defaults")


def newest(lines: Iterable[str]) -> str:
    """Keeps the last line for each problem. An import would keep the shortest time, though its kernel may be gone."""
    kept = {}
    for line in map(str.strip, lines):
        if line.startswith("{"):
            kept[str(sorted(item for item in json.loads(line).items() if item[0] not in _OUTCOME))] = line
    return "".join(f"{line}\n" for line in sorted(kept.values()))


def main() -> None:
    """The simulator's choices are never exported, so it writes nothing."""
    parser = argparse.ArgumentParser(prog="lacuna db export | python -m bench.winners", description=__doc__)
    parser.add_argument("--output", type=Path, default=machine.ROOT / "tuned-db", help="a folder")
    options = parser.parse_args()
    if not newest(lines := sys.stdin.readlines()):
        print("No GPU has tuned anything.")
        return
    committed = machine.ROOT / "tuned-db" / f"{results.file_stem()}.jsonl"
    text = newest([*(committed.read_text().splitlines() if committed.exists() else []), *lines])
    (options.output / committed.name).write_text(text)
    print(f"{options.output / committed.name} has {len(text.splitlines())} winners.")


if __name__ == "__main__":
    main()
