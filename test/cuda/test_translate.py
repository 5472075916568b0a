"""Translated formulas compute what Python does, and all else is refused."""

import numpy as np
import pytest

from detpost_ros.core.backends.cuda import device
from detpost_ros.core.backends.cuda.translate import Translation
from detpost_ros.core.backends.selection import read_tensor
from detpost_ros.core.formulas import scalar
from detpost_ros.core.formulas.scalar import PI, atan2, clamp, cos, exp, f32, floor, log, sin, sqrt
from detpost_ros.core.formulas.score import LOWEST

from .harness import pack_pointers

HALF = 0.5


def larger(a: f32, b: f32) -> f32:
    """Share a name with the formula that `clamp` calls."""
    return a - b


def swapped(a: f32, b: f32) -> tuple[f32, f32]:
    a, b = b, a
    return a, b


def arithmetic(a: f32, b: f32) -> f32:
    return a * b + a / (b - -a) - abs(a) * f32(0.1) + f32(-3) * PI - (a - (b - a))


def primitives(a: f32, b: f32) -> f32:
    return exp(a) + log(abs(b)) + sin(a * f32(1e4)) * cos(b) + atan2(a, b) + sqrt(abs(a)) + floor(b)


def branches(a: f32, b: f32) -> f32:
    if f32(-1) < a <= b and not b > f32(2):
        return LOWEST
    elif a == b or floor(a):
        a = b if b != f32(1) else -b
    return a


def loops(float: f32, this: f32) -> f32:
    """Have C++'s keywords for names."""
    while float < this:
        float += f32(0.3)
    return float


def calls(a: f32, b: f32) -> f32:
    a, _ = swapped(a, b)
    return larger(clamp(a, f32(-1), f32(1)), b * f32(0.5))


def subnormal(a: f32, b: f32) -> f32:
    return a * f32(1e-30) * f32(1e-10) * b


FORMULAS = (arithmetic, primitives, branches, loops, calls, subnormal)


def test_results_equal_python_s(cuda):
    translation = Translation()
    lines = [
        f'pointers.out[{row} * 256 + t] = formulas::{translation.add(formula)}(a, b);'
        for row, formula in enumerate(FORMULAS)
    ]
    program = (
        f'{translation.source()}struct Pointers {{ float *in, *out; }};\n'
        'extern "C" __global__ void apply(const Pointers pointers) {\n'
        'const unsigned t = threadIdx.x;\n'
        'const float a = pointers.in[2 * t], b = pointers.in[2 * t + 1];\n'
        f'{" ".join(lines)} }}'
    )
    pairs = np.random.default_rng(0).normal(0, 2, (256, 2)).astype(f32)
    gpu = device.get_gpu(0)
    results = gpu.allocate_array((len(FORMULAS), 256), f32)
    tensors = [read_tensor(cuda.put(pairs)), read_tensor(results)]
    argument = pack_pointers(*(tensor.address for tensor in tensors))
    with gpu:
        gpu.launch_kernel(gpu.load_kernel(program, 'apply'), 1, 1, 256, argument, 0)
    expected = [[formula(*pair) for pair in pairs] for formula in FORMULAS]
    np.testing.assert_array_equal(cuda.get(results), f32(expected))


@pytest.mark.parametrize('primitive', scalar.PRIMITIVES)
def test_every_primitive_is_known(primitive):
    translation = Translation()
    assert f'return ::{translation.add(primitive)}' in translation.source().replace('(float)', '')


def bare_number(a: f32) -> f32:
    return a * 0.5


def float64_constant(a: f32) -> f32:
    return a * HALF


def power(a: f32) -> f32:
    return a**a


def built_in(a: f32) -> f32:
    return min(a, a)


def numpy_call(a: f32) -> f32:
    return np.tanh(a)


def conversion(a: f32) -> f32:
    return f32(a > a)


def truth_as_number(a: f32) -> f32:
    return a * (a > a)


def keyword(a: f32) -> f32:
    return exp(x=a)


def for_loop(a: f32) -> f32:
    for _ in range(2):
        a = a * a
    return a


@pytest.mark.parametrize(
    'formula, quote',
    [
        (bare_number, '0.5'),
        (float64_constant, 'HALF'),
        (power, 'a ** a'),
        (built_in, 'min(a, a)'),
        (numpy_call, 'np.tanh(a)'),
        (conversion, 'f32(a > a)'),
        (truth_as_number, 'a > a'),
        (keyword, 'exp(x=a)'),
        (for_loop, 'for _ in range(2):'),
    ],
)
def test_other_python_is_refused_and_quoted(formula, quote):
    with pytest.raises(SyntaxError) as refusal:
        Translation().add(formula)
    assert formula.__name__ in str(refusal.value) and f'`{quote}`' in str(refusal.value)


def untyped(a) -> f32:
    return a


def with_default(a: f32 = PI) -> f32:
    return a


def returns_int(a: f32) -> tuple[f32, int]:
    return a, a


@pytest.mark.parametrize('formula', [untyped, with_default, returns_int])
def test_other_signatures_are_refused(formula):
    with pytest.raises(SyntaxError, match='f32 values only'):
        Translation().add(formula)
