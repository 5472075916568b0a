"""Compiled code that is damaged, cannot be saved, or is out of date."""

import os
import subprocess
import sys

import pytest

from detpost_ros.core.jit import code_cache

HELPER = """
from detpost_ros.core.formulas.scalar import f32, formula

@formula
def grown(x: f32) -> f32:
    return x + f32({})
"""
PROGRAM = """
import ctypes
import numpy as np
from helper import grown
from detpost_ros.core.jit.compiler import compiled_decoder
from detpost_ros.core.formulas.scalar import f32, formula

@formula
def decoder(x: f32) -> tuple[f32, f32]:
    return grown(x), x

values, compiled = np.float32([1, 0, 0]), compiled_decoder(decoder)
call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)(compiled.address)
call(values.ctypes.data, 1, values.ctypes.data + 4)
print(values[1], compiled.cache_hits)
"""


def test_a_formula_follows_those_that_it_calls_and_outlives_a_damaged_cache(tmp_path):
    def run(step):
        (tmp_path / 'helper.py').write_text(HELPER.format(step))
        environment = {**os.environ, 'NUMBA_CACHE_DIR': str(tmp_path)}
        command = [sys.executable, '-B', tmp_path / 'program.py']
        return subprocess.check_output(command, env=environment, text=True).split()

    (tmp_path / 'program.py').write_text(PROGRAM)
    assert [run(1), run(1), run(2)] == [['2.0', '0'], ['2.0', '1'], ['3.0', '0']]
    for path in tmp_path.glob('detpost_ros/*/*'):
        path.write_bytes(path.read_bytes()[:-100])
    assert run(2) == ['3.0', '0']


@pytest.mark.parametrize(
    'damage', [lambda _: b'', lambda code: code[:5000], lambda c: c[:4096] + bytes(4096) + c[8192:]]
)
def test_a_damaged_file_counts_as_none(tmp_path, monkeypatch, damage):
    monkeypatch.setenv('NUMBA_CACHE_DIR', str(tmp_path))
    monkeypatch.setattr(code_cache, 'cache_folder', code_cache.cache_folder.__wrapped__)
    code_cache.save('key', b'code' * 4000)
    assert code_cache.load('key') == b'code' * 4000
    (path,) = tmp_path.glob('*/*/*')
    path.write_bytes(damage(path.read_bytes()))
    assert code_cache.load('key') is None


def test_a_full_disk_leaves_no_cache_and_no_error(tmp_path):
    program = (
        'import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n'
        'resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n'
        'from detpost_ros.core.jit.code_cache import *\n'
        'save("key", bytes(1000)); print(load("key"), [*cache_folder().iterdir()])'
    )
    environment = {**os.environ, 'NUMBA_CACHE_DIR': str(tmp_path)}
    said = subprocess.check_output(
        [sys.executable, '-B', '-c', program], env=environment, text=True
    )
    assert said.strip() == 'None []'


def test_processes_that_start_together_compile_once(tmp_path):
    (tmp_path / 'helper.py').write_text(HELPER.format(1))
    (tmp_path / 'program.py').write_text(
        PROGRAM.replace('values, compiled =', 'input()\nvalues, compiled =')
    )
    environment = {**os.environ, 'NUMBA_CACHE_DIR': str(tmp_path)}
    command, pipes = [sys.executable, '-B', tmp_path / 'program.py'], {'stdin': -1, 'stdout': -1}
    programs = [subprocess.Popen(command, env=environment, text=True, **pipes) for _ in range(3)]
    for program in programs:
        program.stdin.write('\n')
        program.stdin.flush()
    said = sorted(program.communicate()[0].strip() for program in programs)
    assert said == ['2.0 0', '2.0 1', '2.0 1']
