"""A contest: Lacuna and its peers do the same job, are checked, and are then timed together."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor

import lacuna
from bench import timing
from bench.results import Row

Entrant = Callable[[], Sequence[Tensor]]

OURS = ("lacuna", "untuned")
OUTSIDE_PYTORCH = ("fa3",)


class Contest(ABC):
    """`entrants` has "lacuna", perhaps "untuned", and the peers."""

    def __init__(self, entrants: dict[str, Entrant], tolerance: float, in_graphs: bool) -> None:
        self._entrants, self._tolerance, self._in_graphs = entrants, tolerance, in_graphs
        self._failures: dict[str, str] = {}
        self._plans: dict[str, list[str]] = {}

    @abstractmethod
    def make_judge(self) -> Callable[[Sequence[Tensor]], float]:
        """Computes the reference. Returns what gives the relative error of an entrant's results."""

    @abstractmethod
    def describe(self) -> Row:
        """The facts about the job that its row should hold."""

    @contextmanager
    def _dropped_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._failures[name] = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            del self._entrants[name]

    def warm_up(self) -> None:
        """Does all the compiling. Other processes may use the GPU meanwhile."""
        for name, entrant in list(self._entrants.items()):
            with self._dropped_on_failure(name):
                entrant()
                if name in OURS:
                    self._plans[name] = [f"{plan.variant} ({plan.origin})" for plan in lacuna.loaded_plans()]

    def measure(self) -> Row:
        """Needs the GPU to itself. What is checked is what is timed: a graph's own results."""
        judge, calls, errors = self.make_judge(), dict[str, timing.Call](), {}
        for name, entrant in list(self._entrants.items()):
            with self._dropped_on_failure(name):
                call, results = timing.capture(entrant) if self._in_graphs else (entrant, entrant())
                error = judge(results)
                if not error <= self._tolerance:
                    raise ArithmeticError(f"the relative error is {error:.2g}, over {self._tolerance:.2g}")
                calls[name], errors[name] = call, float(f"{error:.3g}")
        times = {name: float(f"{ms:.4g}") for name, ms in timing.time_in_turns_ms(calls).items()}
        peers = {name: ms for name, ms in times.items() if name not in OURS + OUTSIDE_PYTORCH}
        best = min(peers, key=peers.__getitem__, default=None)
        row = {"lacuna_ms": times.get("lacuna"), "best_peer_ms": best and peers[best], "best_peer": best}
        details = {"times_ms": times, "errors": errors, "failures": self._failures, "plans": self._plans}
        return row | self.describe() | details
