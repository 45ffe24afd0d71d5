"""Runs the tests on a GPU if there is one, and else on the simulator, with one kernel database for all of them."""

import ctypes
import os
from pathlib import Path

import pytest
import torch

BUILD = Path(os.environ.setdefault("LACUNA_BUILD", str(Path(__file__).parents[2] / "build"))).absolute()

# PyTorch counts its GPUs once, here, before the simulator can be mistaken for a driver. Where a real GPU is
# ignored, it must not load that driver, so it asks the simulator later, which refuses its runtime.
if os.getenv("LACUNA_SIMULATE") or not torch.cuda.is_available():
    os.environ["LACUNA_SIM_HOST_MEMORY"] = "1"
    os.environ.setdefault("LACUNA_SIM_ARCH", "sm_90,sm_86")
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(BUILD / "sim"), os.getenv("LD_LIBRARY_PATH")]))
    ctypes.CDLL(str(BUILD / "sim" / "libcuda.so.1"))
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _database(tmp_path_factory):
    """LACUNA_TEST_DB keeps the kernels from one run to the next."""
    os.environ["LACUNA_DB"] = os.getenv("LACUNA_TEST_DB") or str(tmp_path_factory.mktemp("kernels") / "kernels.db")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
