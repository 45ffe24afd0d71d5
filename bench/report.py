"""Turns the files of results into tables and charts, and puts them between the markers of docs/performance.md."""

import argparse
import json
import re
import statistics
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from bench.tables import markdown_table

Row = Mapping[str, Any]

_ROOT = Path(__file__).parents[1]
_MARKED = re.compile(r"(<!-- results -->\n).*?(<!-- end of results -->)", re.DOTALL)
_UNTUNED_GOAL = 1.15


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def _time(row: Row, entrant: str) -> float | None:
    ms: float | None = row.get("times_ms", {}).get(entrant)
    return ms


def _best_flex(row: Row) -> float | None:
    return min((ms for name, ms in row.get("times_ms", {}).items() if name.startswith("flex")), default=None)


def _speedup(row: Row) -> float | None:
    return _ratio(row["best_peer_ms"], row["lacuna_ms"])


def _bandwidth_percent(row: Row) -> float | None:
    return _ratio(row.get("bytes", 0) / row.get("copy_gb_per_s", 1) / 1e4, row["lacuna_ms"])


_COLUMNS: dict[str, Callable[[Row], Any]] = {
    "Lacuna": lambda row: row["lacuna_ms"],
    "Untuned": lambda row: _time(row, "untuned"),
    "Best in PyTorch": lambda row: row["best_peer_ms"],
    "Which": lambda row: row.get("best_peer"),
    "Speed-up": _speedup,
    "FlexAttention": _best_flex,
    "cuDNN": lambda row: _time(row, "cudnn"),
    "FlashAttention-3": lambda row: _time(row, "fa3"),
    "Floor": lambda row: row.get("floor_ms"),
    "H200 goal": lambda row: row.get("target_ms"),
}


def _case_table(rows: Mapping[str, Row], columns: Mapping[str, Callable[[Row], Any]]) -> str:
    used = {heading: cell for heading, cell in columns.items() if any(cell(row) is not None for row in rows.values())}
    return markdown_table(
        ["Case", *used], [[name, *(cell(row) for cell in used.values())] for name, row in rows.items()]
    )


def _mean(what: str, ratios: Iterable[float | None], cases: int) -> str:
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return ""
    return f"- {what}: {statistics.geometric_mean(known):.2f}, the geometric mean of {len(known)} of {cases} cases.\n"


def _shortfalls(name: str, row: Row) -> Iterable[str]:
    """Every loss and failure, so that no mean hides one."""
    for entrant, why in row["failures"].items():
        yield f"- {name}: {entrant} failed: `{why.replace('`', '')[:120]}`\n"
    if ours := row["lacuna_ms"]:
        ms, fastest = min((ms, entrant) for entrant, ms in row["times_ms"].items() if entrant != "untuned")
        if ms < ours:
            yield f"- {name}: **a loss**; Lacuna takes {ours / ms:.2f} times as long as {fastest}.\n"
        if (untuned := _time(row, "untuned")) and untuned > _UNTUNED_GOAL * ours:
            yield f"- {name}: untuned, Lacuna takes {untuned / ours:.2f} times as long as tuned.\n"


def _section(name: str, rows: Mapping[str, Row]) -> str:
    if not all("failures" in row for row in rows.values()):
        fields = dict.fromkeys(field for row in rows.values() for field in row if field not in ("date", "torch"))
        return markdown_table(["Case", *fields], [[case, *map(row.get, fields)] for case, row in rows.items()])
    columns = _COLUMNS | ({"% of bandwidth": _bandwidth_percent} if name == "decoding" else {})
    untuned = (_ratio(_time(row, "untuned"), row["lacuna_ms"]) for row in rows.values())
    notes = [
        _mean("Speed-up over the best in PyTorch", map(_speedup, rows.values()), len(rows)),
        _mean("Untuned time over tuned time", untuned, len(rows)),
        *(line for case, row in rows.items() for line in _shortfalls(case, row)),
    ]
    return f"{_case_table(rows, columns)}\n{''.join(notes)}"


def _draw(rows: Mapping[str, Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    speedups = [_speedup(row) or 1 for row in rows.values()]
    colours = ["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups]
    bars = axes.barh(list(rows), [speedup - 1 for speedup in speedups], left=1, color=colours)
    axes.bar_label(bars, [f"{x:.2f}" if (x := _speedup(row)) else "no result" for row in rows.values()], padding=3)
    axes.set(xscale="log", xlim=(min(*speedups, 1) / 1.3, max(*speedups, 1) * 1.5), title=title)
    axes.set_xlabel("Speed-up over the best in PyTorch")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    figure.savefig(path, dpi=100)


def _gpu(path: Path, pictures: Path) -> str:
    sections = json.loads(path.read_text())
    gpu, rows = sections.pop("gpu"), [row for section in sections.values() for row in section.values()]
    dates, versions = (", ".join(sorted({row[key] for row in rows})) for key in ("date", "torch"))
    text = f"### {gpu}\n\nMeasured on {dates} with PyTorch {versions}. Times with no unit are in ms.\n"
    if "prefill" in sections:
        _draw(sections["prefill"], f"Prefill on one {gpu}", pictures / f"{path.stem}.png")
        text += f"\n![Speed-ups in prefill]({path.stem}.png)\n"
    return text + "".join(f"\n#### {name.capitalize()}\n\n{_section(name, rows)}" for name, rows in sections.items())


def update_page(results: Path, page: Path) -> bool:
    """Charts go beside the page. Returns whether there were any results."""
    text = "\n".join(_gpu(path, page.parent) for path in sorted(results.glob("*.json")))
    if text:
        updated, count = _MARKED.subn(lambda found: found[1] + text + found[2], page.read_text(encoding="utf-8"))
        if count != 1:
            raise ValueError(f"{page} needs one pair of the lines <!-- results --> and <!-- end of results -->")
        page.write_text(updated, encoding="utf-8")
    return bool(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=_ROOT / "bench" / "results", help="the folder of results")
    parser.add_argument("--page", type=Path, default=_ROOT / "docs" / "performance.md")
    options = parser.parse_args()
    print(
        f"Updated {options.page}" if update_page(options.results, options.page) else "There are no results to report."
    )
