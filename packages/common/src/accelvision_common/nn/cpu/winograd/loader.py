"""Compiles the kernel once for each kind of CPU, caches the machine code, and runs it on torch's threads.

Numba's own cache is not used, because reading it needs Numba, whose start-up takes longer than predicting a few images.
Numba's own threads are not used, because they would compete with torch's, which spin for a while after each operator.
"""

import ctypes
import gzip
import hashlib
import os
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from accelvision_common import __version__
from accelvision_common.errors import RunError
from accelvision_common.io.atomic import replacing
from accelvision_common.io.cache import cache_folder
from accelvision_common.nn.cpu.winograd.layout import LANES

_TORCH = ctypes.CDLL(torch._C.__file__)  # also finds the functions of the libraries that torch links to
_OPENMP_FUNCTIONS = ("GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
_LOCK = threading.Lock()


@cache
def is_supported() -> bool:
    """Whether torch's threads are OpenMP's and Numba's compiler is on. The loader has been tested only on Linux."""
    has_openmp = sys.platform == "linux" and hasattr(_TORCH, "GOMP_parallel")
    return has_openmp and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


def run_kernel(arguments: np.ndarray, threads: int) -> None:
    """Call `kernel.convolve` on each of `threads` threads, without the GIL."""
    with _LOCK:
        _, address = _load()
    _TORCH.GOMP_parallel(ctypes.c_void_p(address), ctypes.c_void_p(arguments.ctypes.data), threads, 0)


@cache
def _load() -> tuple[Any, int]:
    """Return the engine that owns the kernel's memory, and the kernel's address."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for library, names in ((_TORCH, _OPENMP_FUNCTIONS), (ctypes.CDLL(None), ("malloc", "free"))):
        for name in names:
            llvm.add_symbol(f"winograd_{name}", ctypes.cast(library[name], ctypes.c_void_p).value)
    cpu, features = llvm.get_host_cpu_name(), ""
    with suppress(RuntimeError):  # on some ARM systems, LLVM knows only the name
        features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=3, jit=True)

    # Machines with different CPUs, and different versions of this package, can share a cache folder.
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    key = repr((__version__, sources, llvmlite.__version__, machine.triple, cpu, features, LANES))
    code = _cached_code(f"winograd-{hashlib.sha256(key.encode()).hexdigest()[:16]}.o.gz", machine)

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine, engine.get_function_address("convolve")


def _cached_code(file_name: str, machine: Any) -> bytes:
    """gzip's checksum keeps a damaged file from being run. A cache that cannot be written is skipped."""
    with suppress(OSError, EOFError, zlib.error, RuntimeError):  # the last is raised where there is no home folder
        if code := gzip.decompress((cache_folder() / file_name).read_bytes()):
            return code
    module = _compile(machine)
    code = bytes(machine.emit_object(module))
    # Numba's debugging options leave calls to Numba in the code, so another process could not load it.
    if all(f.name.startswith(("llvm.", "winograd_")) for f in module.functions if f.is_declaration):
        with suppress(OSError, RuntimeError, RunError), replacing(cache_folder() / file_name) as scratch:
            scratch.write_bytes(gzip.compress(code))
    return code


def _compile(machine: Any) -> Any:
    """Return an LLVM module that exports the kernel as `convolve`."""
    import llvmlite.binding as llvm

    from accelvision_common.nn.cpu.winograd.kernel import convolve

    module = llvm.parse_assembly(convolve.inspect_llvm())
    # With the other functions private, LLVM sees that none raises, and drops Numba's calls that report exceptions.
    for function in module.functions:
        if function.name == convolve.native_name:
            function.name = "convolve"
        elif not function.is_declaration:
            function.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return module
