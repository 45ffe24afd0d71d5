"""Prints how many pairs the untuned kernels compute for each pair that a case needs. It takes no GPU."""

import argparse

from bench import machine
from bench.cases import Case
from bench.sections import ATTENTION
from bench.tables import markdown_table


def _row(name: str, case: Case, arch: str) -> list[object]:
    report = case.ask("explain", f"--arch={'sm_80' if case.portable else arch}")
    useful, computed = report["useful_pairs"], report["computed_pairs"]
    tiles = ", ".join(f"{step['tile_queries']} x {step['tile_keys']}" for step in report["passes"])
    return [name, useful / 1e6, computed / 1e6, computed / useful, tiles, report["fallback"]]


def main() -> None:
    """Inputs are the patterns' samples."""
    parser = argparse.ArgumentParser(prog="python -m bench.tiles", description=__doc__)
    parser.add_argument("section", choices=("prefill", "width"))
    parser.add_argument("cases", nargs="*", help="the default is all of the section's")
    parser.add_argument("--arch", default="sm_90")
    options = parser.parse_args()
    machine.simulate()
    cases = ATTENTION[options.section]
    headings = "Case", "Useful, millions", "Computed, millions", "Ratio", "Tile of each pass", "Fallback"
    print(markdown_table(headings, [_row(name, cases[name], options.arch) for name in options.cases or cases]), end="")


if __name__ == "__main__":
    main()
