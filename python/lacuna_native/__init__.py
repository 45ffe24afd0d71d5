"""Where Lacuna's compiled files lie, and the `lacuna` command. It stands apart so that it never imports PyTorch."""

import os
import signal
import sys
from pathlib import Path


def folder() -> Path:
    """The folder of the libraries and the command: the wheel's, unless LACUNA_BUILD names a CMake build."""
    return Path(os.environ.get("LACUNA_BUILD") or Path(__file__).parent).absolute()


def find_nvrtc() -> str | None:
    """LACUNA_NVRTC, or the NVRTC that came with PyTorch, which suits its driver. None leaves it to the toolkit."""
    wheels = (path for site in sys.path for path in sorted(Path(site).glob("nvidia/*/lib/libnvrtc.so.*"), reverse=True))
    return os.environ.get("LACUNA_NVRTC") or next(map(str, wheels), None)


def main() -> None:
    """Replaces this process with the `lacuna` command."""
    if nvrtc := find_nvrtc():
        os.environ["LACUNA_NVRTC"] = nvrtc
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(folder() / "lacuna", ["lacuna", *sys.argv[1:]])
