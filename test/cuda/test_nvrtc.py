"""NVIDIA's own compiler takes every kernel with every decoder, for an Orin and an H100."""

import importlib
import inspect
import pkgutil
import re
from typing import get_args, get_type_hints

import pytest

from detpost_ros import core
from detpost_ros.core.backends.cuda import compiler
from detpost_ros.core.backends.cuda.source import build_common_program, build_decoder_program
from detpost_ros.core.errors import BackendError
from detpost_ros.core.formulas.boxes import Box2D, Box3D, RotatedBox2D, corner_box
from detpost_ros.core.jit import code_cache
from detpost_ros.core.plan import arity

pytest.importorskip('cupy')


def all_decoders():
    modules = [m.name for m in pkgutil.walk_packages(core.__path__, f'{core.__name__}.')]
    return {
        function.__name__: function
        for name in modules
        if name.split('.')[2] in ('formulas', 'heads', 'ops')
        for function in vars(importlib.import_module(name)).values()
        if inspect.isfunction(function)
        and function.__name__.endswith('_box')
        and get_args(get_type_hints(function)['return'])
        in map(get_args, (Box2D, RotatedBox2D, Box3D))
    }


DECODERS = all_decoders()


def program_of(decoder):
    formats = {box_format.decoded_width: box_format for box_format in core.BoxFormat}
    return build_decoder_program(decoder, formats[arity(decoder).box_width])


def test_the_search_finds_every_preset_s_decoder():
    for preset in core.config.presets():
        plan = core.synthetic.blank_frame(core.load_settings(preset))[1]
        assert plan.decoder in DECODERS.values()


@pytest.mark.parametrize('architecture', ['sm_87', 'sm_90'])
@pytest.mark.parametrize('name', ['common', *sorted(DECODERS)])
def test_kernels_compile_without_spills(name, architecture):
    program = build_common_program() if name == 'common' else program_of(DECODERS[name])
    code, log = compiler.compile_program(program, architecture, '--ptxas-options=-v')
    assert code.startswith(b'\x7fELF')
    assert 'warning' not in log
    kernels = re.findall(r'__global__ void __launch_bounds__\(.*?\)\s+(\w+)', program)
    frames = re.findall(r'for (\w+)\n.* (\d+) bytes stack frame, (.*)', log)
    assert len(kernels) == program.count('__global__')
    assert set(kernels) <= {function for function, _, _ in frames}
    for _, stack, spills in frames:
        assert spills == '0 bytes spill stores, 0 bytes spill loads'
        assert int(stack) <= 48  # what CUDA's sine of a huge angle takes; no array of ours is there


def test_arithmetic_is_exact_and_scores_come_in_wide_loads():
    ptx = compiler.compile_program(build_common_program(), 'compute_87')[0].decode()
    assert not re.search(r'(fma|mad)\.\S*f32|(div|sqrt)\.(approx|full)\S*f32|ftz\.f32', ptx)
    assert len(re.findall(r'ld\.global\.nc\.v4\.[ub]32', ptx)) == 4 + 2 + 2 + 1 + 1


def test_an_error_comes_with_the_compiler_s_words():
    with pytest.raises(BackendError, match='"nothing" is undefined'):
        compiler.compile_program('__global__ void k() { nothing(); }', 'sm_87')


def test_code_is_cached_for_each_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv('NUMBA_CACHE_DIR', str(tmp_path))
    monkeypatch.setattr(code_cache, 'cache_folder', code_cache.cache_folder.__wrapped__)
    program = 'extern "C" __global__ void k() {}'
    orin, future = compiler.load_or_compile(program, 87), compiler.load_or_compile(program, 990)
    assert orin.startswith(b'\x7fELF') and b'.entry k' in future
    assert [path.suffix for path in tmp_path.glob('*/*/*')].count('') == 2
    monkeypatch.delattr(compiler, 'compile_program')
    assert compiler.load_or_compile(program, 87) == orin


@pytest.mark.parametrize('folder', [None, 'missing'])
def test_no_writable_cache_is_no_obstacle(tmp_path, monkeypatch, folder):
    monkeypatch.setattr(code_cache, 'cache_folder', lambda: folder and tmp_path / folder)
    assert compiler.load_or_compile(program_of(corner_box), 87).startswith(b'\x7fELF')
