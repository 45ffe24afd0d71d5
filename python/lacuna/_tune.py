"""lacuna.tune: races variants for the problem that a call of `attention` poses."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref
from typing import Any, NamedTuple

from torch import Tensor

from lacuna import _kernels, linear
from lacuna import _structs as c
from lacuna._attention import read_arguments
from lacuna._launch import Launch
from lacuna._library import invoke, library
from lacuna._pattern import PatternLike, bind
from lacuna._plans import compiler_handle, forget_plans
from lacuna._scripts import Script, load_script


class Trial(NamedTuple):
    """One variant's result. `failure` says why it was rejected, and is None if it passed."""

    operation: str
    variant: str
    time_us: float
    tflops: float
    relative_error: float
    is_default: bool
    failure: str | None


@contextmanager
def _stopped_by_interrupt() -> Iterator[Any]:
    """Yields a progress callback. No exception can cross the C tuner, so Ctrl-C stops it, and is raised after."""
    interrupted = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGINT, lambda *_: interrupted.set()) if is_main else None
    try:
        yield c.ProgressFunction(lambda *_: not interrupted.is_set())
    finally:
        if is_main:
            signal.signal(signal.SIGINT, previous)
        if interrupted.is_set():
            raise KeyboardInterrupt from None


def _trials(operation: str, tuning: c.Tuning) -> Iterator[Trial]:
    for trial in tuning.trials[: tuning.trial_count]:
        measured = trial.time_us, trial.tflops, trial.relative_error
        failure = trial.failure and trial.failure.decode(errors="replace")
        yield Trial(operation, trial.variant.decode(), *measured, trial.is_default, failure)


def _launches(
    q: Tensor, k: Tensor, v: Tensor, pattern: PatternLike, backward: bool, arguments: dict[str, Any]
) -> Iterator[tuple[str, int, Script, Launch]]:
    """The name, operation, script and launch of each pass."""
    keywords = {*(read_arguments.__kwdefaults__ or ()), *(linear.read_arguments.__kwdefaults__ or ())}
    settings = {name: value for name, value in arguments.items() if name not in keywords}
    if load_script(*bind(pattern, settings, None)[:2]).is_layer:
        source, parameters, layer_operands, layer_options = linear.read_arguments(q, k, v, pattern, **arguments)
        script = load_script(source, parameters)
        yield (
            "linear",
            c.BACKWARD if backward else c.LINEAR,
            script,
            linear.begin(script, layer_operands, layer_options),
        )
        return
    source, parameters, operands, options = read_arguments(q, k, v, pattern, **arguments)
    script = load_script(source, parameters)
    yield "attention", c.ATTENTION, script, _kernels.begin(script, operands, options)
    if backward:
        yield "backward", c.BACKWARD, script, _kernels.begin_backward(script, operands, options)


def tune(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    pattern: PatternLike,
    *,
    backward: bool = False,
    candidates: int = 24,
    again: bool = False,
    **arguments: Any,
) -> list[Trial]:
    """Finds the fastest variant for a call of `attention` or `linear_attention`, and stores it for later calls.

    Only the tensors' shapes, types and device matter: trials run in another process, on the pattern's sample inputs.

    Args:
        backward: Also tune the backward pass.
        candidates: The settings to try for each pass.
        again: Time the variants that an earlier run has recorded, too.

    Returns:
        The trials of the forward pass, winner first, then those of the backward pass.
    """
    trials = list[Trial]()
    for name, operation, script, launch in _launches(q, k, v, pattern, backward, arguments):
        tuning = POINTER(c.Tuning)()
        problem = launch.shape.problem(operation, launch.options)
        try:
            with _stopped_by_interrupt() as progress:
                settings = c.TuneOptions(device=launch.ordinal, candidates=candidates, again=again, progress=progress)
                invoke(library.lacuna_tune, compiler_handle(), script.handle, problem, settings, byref(tuning))
            trials += _trials(name, tuning.contents)
        finally:
            library.lacuna_tuning_free(tuning)
            forget_plans()
    return trials
