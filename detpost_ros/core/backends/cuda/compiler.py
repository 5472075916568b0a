"""Importing CuPy, and compiling CUDA source with its NVRTC bindings. Neither needs a GPU."""

import os
from functools import cache
from typing import Any

from detpost_ros.core.errors import BackendError
from detpost_ros.core.jit import code_cache

# Without fused multiply-adds, and with NVRTC's exact division and subnormals, every operation
# rounds as it does on the CPU.
OPTIONS = ('--std=c++17', '--fmad=false')


@cache
def import_cupy() -> Any:
    """Return the module `cupy`, or raise `BackendError` with the reason why it is unusable."""
    # CuPy 14 creates its cache directory on import, which fails in a read-only home.
    if not os.access(os.path.expanduser('~'), os.W_OK):
        os.environ.setdefault('CUPY_CACHE_DIR', str(code_cache.cache_folder() or os.sep))
    try:
        import cupy
    except Exception as error:  # a build for another NumPy fails in many ways
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == 'cupy'
        reason = 'is not installed' if is_missing else f'cannot be imported: {format_error(error)}'
        raise BackendError(f'CuPy {reason}') from error
    return cupy


def format_error(error: BaseException) -> str:
    """Return the message of one of CuPy's errors as a single line."""
    return ' '.join(str(error).replace('=====', '').split())


def compile_program(source: str, architecture: str, *options: str) -> tuple[bytes, str]:
    """Return the code for `architecture` (`sm_XX` or `compute_XX`), and NVRTC's log.

    `cupy.RawModule` would flush subnormal numbers, and need the toolkit's headers and a writable
    home directory.
    """
    nvrtc = import_cupy().cuda.nvrtc
    program = nvrtc.createProgram(source, 'detpost.cu', (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f'--gpu-architecture={architecture}', *options))
        code = (nvrtc.getCUBIN if architecture.startswith('sm_') else nvrtc.getPTX)(program)
        return code, nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise BackendError(f'NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}') from error
    finally:
        nvrtc.destroyProgram(program)


def load_or_compile(source: str, capability: int) -> bytes:
    """Return a program's code for a compute capability such as 87, from the cache if possible."""
    nvrtc = import_cupy().cuda.nvrtc
    newest = max(nvrtc.getSupportedArchs())
    # The driver compiles PTX for a GPU that is newer than NVRTC.
    architecture = f'compute_{newest}' if capability > newest else f'sm_{capability}'
    key = repr((source, architecture, OPTIONS, nvrtc.getVersion()))
    with code_cache.alone(key):
        code = code_cache.load(key)
        if code is None:
            code, _ = compile_program(source, architecture)
            code_cache.save(key, code)
    return code
