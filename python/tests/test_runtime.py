"""Streams, graphs, devices, the database on disk and tuning."""

import ctypes
import os
import runpy
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import lacuna
from lacuna import _device, _launch, _plans
from support import DEVICE, SLIDING, WINDOW, assert_close, integers, qkv, reference, run_python


class KeepResults(TorchDispatchMode):
    """Does for host tensors what a graph's memory pool does on a GPU."""

    def __init__(self):
        super().__init__()
        self.results = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.results.append(operator(*arguments, **(keywords or {})))
        return self.results[-1]


class SimulatedGraph:
    """Stands for torch.cuda.CUDAGraph, through the simulator's driver API."""

    def __init__(self):
        self.stream, self.graph, self.executable, self.context = (ctypes.c_void_p() for _ in range(4))
        self.pool, self.cuda = KeepResults(), ctypes.CDLL("libcuda.so.1")
        self.cuda.cuInit(0)
        self.cuda.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0)
        self.driver("cuStreamCreate", ctypes.byref(self.stream), 1)

    def driver(self, name, *arguments):
        self.cuda.cuCtxPushCurrent_v2(self.context)
        assert getattr(self.cuda, name)(*arguments) == 0, name
        self.cuda.cuCtxPopCurrent_v2(ctypes.byref(self.context))

    @contextmanager
    def capture(self):
        with pytest.MonkeyPatch.context() as patch, self.pool:
            patch.setattr(_device, "current_stream", lambda _: self.stream.value)
            self.driver("cuStreamBeginCapture_v2", self.stream, 0)
            yield
            self.driver("cuStreamEndCapture", self.stream, ctypes.byref(self.graph))
        self.driver("cuGraphInstantiateWithFlags", ctypes.byref(self.executable), self.graph, ctypes.c_uint64(0))

    def replay(self):
        self.driver("cuGraphLaunch", self.executable, self.stream)
        self.driver("cuStreamSynchronize", self.stream)


def test_a_first_call_inside_a_capture_replays_with_other_offsets():
    q, k, v = (x[0].transpose(0, 1) for x in qkv(1, 128))
    offsets = integers(0, 25, 128)
    graph = torch.cuda.CUDAGraph() if DEVICE == "cuda" else SimulatedGraph()
    _plans.forget_plans()
    with torch.cuda.graph(graph) if DEVICE == "cuda" else graph.capture():
        out = lacuna.attention(q, k, v, SLIDING, q_offsets=offsets)
    for boundary in (25, 100):
        offsets[1] = boundary
        graph.replay()
        assert torch.equal(out, lacuna.attention(q, k, v, SLIDING, q_offsets=offsets))


@pytest.mark.skipif(DEVICE != "cuda", reason="PyTorch has streams only on a GPU")
def test_work_goes_to_the_current_stream():
    q, k, v = qkv()
    expected = lacuna.attention(q * 2, k, v, SLIDING)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert torch.equal(lacuna.attention(q * 2, k, v, SLIDING), expected)


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs a second GPU")
def test_a_second_device_has_its_own_plan(monkeypatch):
    q, k, v = qkv()
    if DEVICE == "cuda":
        q, k, v = (x.to("cuda:1") for x in (q, k, v))
    else:
        monkeypatch.setattr(_launch, "ordinal_of", lambda _: 1)
    assert_close(lacuna.attention(q, k, v, SLIDING), reference(q, k, v)[0])
    assert lacuna.loaded_plans()[-1].device == 1
    assert DEVICE != "cuda" or torch.cuda.current_device() == 0


@pytest.fixture
def _restores_database():
    yield
    lacuna.set_database(None)


@pytest.mark.usefixtures("_restores_database")
def test_kernels_are_kept_on_disk_and_nothing_tunes_unless_asked(tmp_path):
    q, k, v = qkv()
    for compiles in (True, False):
        lacuna.set_database(tmp_path / "new folder" / "kernels.db")
        lacuna.attention(q, k, v, SLIDING)
        assert bool(lacuna.compile_count()) == compiles
        assert [plan.origin for plan in lacuna.loaded_plans()] == ["cost model"]

    trials = lacuna.tune(q, k, v, "sliding_window", window=WINDOW, candidates=2)
    assert len(trials) >= 2
    assert trials[0].failure is None
    assert_close(lacuna.attention(q, k, v, SLIDING), reference(q, k, v)[0])
    assert [plan.variant for plan in lacuna.loaded_plans()] == [trials[0].variant]


def test_a_database_that_cannot_be_opened_leaves_the_old_one(tmp_path):
    (tmp_path / "notes.txt").write_text("These are not kernels. " * 20)
    with pytest.raises(lacuna.LacunaError):
        lacuna.set_database(tmp_path / "notes.txt")
    assert_close(lacuna.attention(*(tensors := qkv()), SLIDING), reference(*tensors)[0])


@pytest.mark.skipif("LACUNA_OLDEST_NVRTC" not in os.environ, reason="scripts/test fetches that NVRTC")
@pytest.mark.parametrize(
    "problem",
    [
        "longformer --arch sm_90",
        "selected_blocks --queries 1 --fp8 --page-size 16 --arch sm_80",
        "softcap --backward --dropout --arch sm_80,sm_90",
        "gla --queries 1,8k --arch sm_80",
    ],
)
def test_the_nvrtc_of_the_oldest_pytorch_compiles_each_template(problem, tmp_path):
    arguments = "build", *problem.split(), "--dim", "32", "--db", tmp_path / "kernels.db"
    program = "import lacuna_native; lacuna_native.main()"
    run_python("-c", program, *arguments, LACUNA_NVRTC=os.environ["LACUNA_OLDEST_NVRTC"])


def test_the_command_starts_without_pytorch():
    program = "import sys, lacuna_native; assert 'torch' not in sys.modules; lacuna_native.main()"
    assert lacuna.__version__ in run_python("-c", program, "--version")


@pytest.mark.parametrize(("name", "words"), [("packed_documents", "step 2"), ("paged_decoding", "is finite: True")])
def test_the_examples_run(name, words, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, DEVICE])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    assert words in capsys.readouterr().out
