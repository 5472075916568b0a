"""CUDA source as a shared library for the CPU, cached on disk."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from detpost_ros.core.jit.code_cache import cache_folder

SIMT = Path(__file__).parent / 'simt'
# Shadow stacks would object to fibers.
COMMON = ('-std=c++17', '-fPIC', '-fno-plt', '-fcf-protection=none', '-U_FORTIFY_SOURCE')
CHECKED = (
    *('-O1', '-g1', '-fvisibility=hidden', '-ffp-contract=off', '-fno-math-errno'),
    *('-fno-strict-aliasing', '-finline-small-functions', '-fno-sanitize-recover'),
    '-fsanitize=thread,bounds-strict,shift,integer-divide-by-zero,signed-integer-overflow',
    '--param=tsan-instrument-func-entry-exit=0',
)


class Described(ctypes.Structure):
    _fields_ = (('pointers', ctypes.c_void_p * 5), ('parameter_sizes', ctypes.c_ulong * 4))


def _build(source, flags):
    if not shutil.which('g++'):
        pytest.skip('the CUDA harness needs g++')
    headers = [path.read_text() for path in sorted(SIMT.iterdir())]
    name = hashlib.sha256(repr((source, flags, headers)).encode()).hexdigest()[:24]
    folder = cache_folder().parent / 'harness'
    folder.mkdir(exist_ok=True)
    library = folder / f'{name}.so'
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=folder) as work:
            compile_ = ['g++', *COMMON, *flags, f'-I{SIMT}', '-xc++', '-c', '-', '-o', 'a.o']
            subprocess.run(compile_, input=source.encode(), cwd=work, check=True)
            # A step of its own, so that the sanitizers' libraries stay out.
            subprocess.run(['g++', '-shared', 'a.o', '-o', 'a.so'], cwd=work, check=True)
            os.replace(Path(work, 'a.so'), library)
    return library


@cache
def runtime():
    path = _build('#include "runtime.cpp"', ('-O2',))
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    size, flag, pointer, number = ctypes.c_size_t, ctypes.c_bool, ctypes.c_void_p, ctypes.c_uint
    for name, result, *arguments in (
        ('allocate', None, size, size),
        ('free', None, size),
        ('fill', flag, size, size, flag),
        ('lend', None, size, size, flag),
        ('end_loans', None),
        ('launch', ctypes.c_char_p, pointer, pointer, number, number, number, number, flag),
        ('loads', pointer, pointer),
    ):
        function = getattr(library, f'simt_{name}')
        function.restype, function.argtypes = result, arguments
    return library


@cache
def _module(source):
    kernel = r'(__global__ void (?:__launch_bounds__\(.*?\)\s+)?)(\w+)\((.*?)\)'
    names = [match[2] for match in re.finditer(kernel, source)]

    def by_reference(match):
        return match[1] + match[2] + '(' + re.sub(r'const (\w+) ', r'const \1& ', match[3]) + ')'

    exports = ''.join(f'\nSIMT_EXPORT({name})' for name in names)
    path = _build(f'#include "cuda.h"\n{re.sub(kernel, by_reference, source)}{exports}', CHECKED)
    runtime()
    return path, ctypes.CDLL(str(path))


def find_kernel(source, name):
    """Return a kernel's description, and the library that it is in."""
    path, module = _module(source)
    described = Described()
    getattr(module, f'describe_{name}')(ctypes.byref(described))
    return described, path


def source_line(path, offset):
    command = ['addr2line', '--basenames', '--inlines', '--exe', path, offset]
    return ' < '.join(subprocess.run(command, capture_output=True, text=True).stdout.splitlines())
