"""What the benchmarks run on: a GPU, or in a smoke run the simulator, which takes CPU tensors and times nothing."""

import argparse
import ctypes
import os
from pathlib import Path

import torch

import lacuna_native

ROOT = Path(__file__).parents[1]


def is_simulated() -> bool:
    """Whether this is a smoke run. Child processes inherit that."""
    return os.environ.get("LACUNA_SIM_HOST_MEMORY") == "1"


def device() -> str:
    """Where tensors go."""
    return "cpu" if is_simulated() else "cuda"


def name() -> str:
    """The GPU's model."""
    return "simulator" if is_simulated() else torch.cuda.get_device_name()


def simulate() -> None:
    """Puts the simulator in place of the driver, for this process and its children."""
    simulator = lacuna_native.folder() / "sim"
    search_path = os.pathsep.join(filter(None, [str(simulator), os.getenv("LD_LIBRARY_PATH")]))
    os.environ.update(LACUNA_SIM_HOST_MEMORY="1", CUDA_VISIBLE_DEVICES="", LD_LIBRARY_PATH=search_path)
    os.environ["PYTHONWARNINGS"] = "ignore:CUDA initialization,ignore:flex_attention called without torch.compile"
    torch.cuda.is_available()  # PyTorch counts its GPUs once, before the simulator can be mistaken for a driver.
    ctypes.CDLL(str(simulator / "libcuda.so.1"))


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds --smoke and --results to a benchmark's own options, and readies the machine that they ask for."""
    parser.add_argument("--smoke", action="store_true", help="run tiny sizes on the simulator, and time nothing")
    parser.add_argument("--results", type=Path, default=ROOT / "bench" / "results", help="the folder of results")
    options = parser.parse_args()
    if options.smoke:
        simulate()
        print("A smoke run on the simulator: results are checked, but nothing is timed or stored.", flush=True)
    elif is_simulated() or not torch.cuda.is_available():
        parser.exit(1, "This benchmark needs a GPU. With --smoke, it runs on the simulator and times nothing.\n")
    torch.manual_seed(0)
    return options
