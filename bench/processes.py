"""Runs each contest in a process of its own: they compile side by side, then take turns on the GPU.

A fault or a hang then costs one case.
"""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from bench import machine
from bench.contest import Contest
from bench.results import Row

_WARM_UP_DEADLINE_S, _MEASURING_DEADLINE_S = 240, 60
_GPU_BYTES_PER_PROCESS = 4 << 30

# Takes a case's name and an empty folder. It is pickled, so it cannot be a closure.
Opener = Callable[[str, Path], Contest]


def _context() -> ForkServerContext:
    """No process that has started CUDA can fork, and importing PyTorch's compiler may start it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo" if machine.is_simulated() else "torch"])
    return context


def _serve(opener: Opener, name: str, scratch: Path, parent: Connection) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    contest = opener(name, scratch)
    contest.warm_up()
    if not machine.is_simulated():
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
    parent.send("warm")
    parent.recv()
    parent.send(contest.measure())


class _Child:
    def __init__(self, opener: Opener, name: str, scratch: Path) -> None:
        context = _context()
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(opener, name, scratch, far_end), daemon=True)
        self._process.start()
        far_end.close()
        self._failure: str | None = None

    def receive(self, seconds: float) -> Any:
        """A child that stays silent is stopped, so that it cannot disturb the others."""
        try:
            if self._pipe.poll(max(seconds, 0)):
                return self._pipe.recv()
            self._failure = "its process ran out of time"
        except (EOFError, ConnectionError):
            self._failure = "its process died; the log has the cause"
        self._stop()
        return None

    def measure(self) -> Row:
        """Returns once the process is gone, as its exit would disturb the next one's times."""
        row: Row | None = None
        if not self._failure:
            self._pipe.send("measure")
            row = self.receive(_MEASURING_DEADLINE_S)
        self._stop()
        return row or {"lacuna_ms": None, "best_peer_ms": None, "failures": {"all": self._failure}}

    def _stop(self) -> None:
        self._process.kill()
        self._process.join()


def default_jobs() -> int:
    """As many processes as the cores and the GPU's memory allow."""
    if machine.is_simulated():
        return 1
    fitting: int = torch.cuda.get_device_properties().total_memory // _GPU_BYTES_PER_PROCESS
    return max(min(len(os.sched_getaffinity(0)) * 5 // 4, fitting), 1)


def run_contests(opener: Opener, names: Sequence[str], jobs: int) -> Iterator[tuple[str, Row]]:
    """Yields each case's row as it is measured. At most `jobs` processes live at once."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    waves = -(-len(names) // jobs)
    for wave in range(waves):
        with TemporaryDirectory() as scratch:
            children = {}
            for name in names[wave::waves]:
                (Path(scratch) / name).mkdir()
                children[name] = _Child(opener, name, Path(scratch) / name)
            deadline = time.monotonic() + _WARM_UP_DEADLINE_S
            for child in children.values():
                child.receive(deadline - time.monotonic())
            for name, child in children.items():
                yield name, child.measure()
