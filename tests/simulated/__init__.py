"""Simulated accelerators for a CPU build of torch. `machine` gives the variables that put a process on one."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.helpers import python_path

HERE = Path(__file__).parent
KINDS = ("cuda", "xpu", "hpu", "npu", "xla")
_VENDORS = {"hpu": "gaudi", "xla": "xla"}  # the folders with the packages that a script imports itself


def machine(kind, count=4):
    """Return the variables under which every Python process has `count` devices of that kind."""
    if torch.accelerator.is_available() or torch.backends.cuda.is_built():
        pytest.skip("the simulation needs a CPU build of torch")
    folders = [HERE / "site", *([HERE / _VENDORS[kind]] if kind in _VENDORS else [])]
    return python_path(*folders) | {
        "SIMULATED_DEVICES": f"{kind}:{count}",
        "SIMULATED_LIBRARY": str(_library()),
    }


def _library():
    """Return the compiled device. It is built once for each source and torch, whichever process asks first."""
    source, package = HERE / "device.cpp", Path(torch.__file__).parent
    digest = hashlib.sha256(f"{source.read_text()} {package} {torch.__version__}".encode()).hexdigest()[:16]
    library = HERE.parents[1] / "build" / f"simulated-{digest}.so"
    library.parent.mkdir(exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            if not shutil.which("g++"):
                pytest.skip("needs g++, to compile the simulated devices")
            # conda keeps torch's headers and libraries beside Python's.
            roots = (package, package.parents[3])
            paths = [
                flag for root in roots for flag in (f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib")
            ]
            abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
            draft = library.with_suffix(".draft")
            command = [
                "g++",
                "-std=c++20",
                "-shared",
                "-fPIC",
                abi,
                source,
                *paths,
                "-ltorch_cpu",
                "-lc10",
                "-o",
                draft,
            ]
            subprocess.run(command, check=True)
            draft.rename(library)
    return library
