"""Times one section of the benchmarks on a GPU, or tunes it, and merges the rows into that GPU's file of results."""

import argparse
import sys
from pathlib import Path

from bench import machine, processes, sections


def main() -> bool:
    """Returns whether Lacuna passed."""
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("section", choices=sections.NAMES)
    parser.add_argument("cases", nargs="*", help="the default is all of the section's")
    parser.add_argument("--tune", action="store_true", help="tune the cases into $LACUNA_DB, in place of timing them")
    parser.add_argument("--candidates", type=int, default=24, help="the tuner's settings for each pass")
    parser.add_argument("--trials", type=Path, help="a file that the tuner's trials are added to")
    parser.add_argument("--jobs", type=int, default=0, help="cases that compile at once")
    options = machine.parse_arguments(parser)
    known = sections.NAMES[options.section]
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"{options.section} has no case {unknown[0]!r}; it has {', '.join(known)}")
    names = options.cases or known
    if not options.tune:
        jobs = options.jobs if options.jobs > 0 else processes.default_jobs()
        return sections.measure(options.section, names, jobs, options.results)
    if options.section not in sections.ATTENTION:
        parser.error("models run untuned, as they do for a new user")
    return sections.tune(options.section, names, options.candidates, options.trials)


if __name__ == "__main__":
    sys.exit(not main())
