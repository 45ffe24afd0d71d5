"""Tables in Markdown."""

from collections.abc import Iterable, Sequence


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:#.3g}".rstrip(".") if value < 999 else f"{value:,.0f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Floats get three digits, and None an empty cell."""
    lines = [f"| {' | '.join(map(_cell, row))} |\n" for row in (headings, *rows)]
    return lines[0] + "|---" * len(headings) + "|\n" + "".join(lines[1:])
