"""The language of formulas.

Numba compiles a formula for the CPU, and `cuda.translate` writes it as a device function. So it
keeps to what both take: float32 arguments and results (one, or a tuple), `f32(literal)` and
float32 module constants, assignment (of a tuple too), arithmetic, comparisons, `and`, `or`,
`not`, `if`, `while`, `abs`, the primitives below and other formulas. Truth is stored as YES or NO.

An argument may also be a `Run` of values, which `for value in run` walks and other formulas take.
A decoder's runs come first, and share equally the channels that its other arguments leave.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable

f32 = np.float32
Run = Iterable[f32]

YES = f32(1)
NO = f32(0)
PI = f32(math.pi)

Function = TypeVar('Function', bound=Callable[..., Any])


def formula(function: Function) -> Function:
    """Let compiled code call a function, which stays plain Python for everyone else."""
    register_jitable(error_model='numpy', forceinline=True)(function)
    return function


# Libraries differ in the last bit of their float32 functions. Rounded from float64, the CPU's
# and the GPU's results are the same, and so is the order of close scores.


@formula
def exp(x: f32) -> f32:
    return f32(math.exp(np.float64(x)))


@formula
def log(x: f32) -> f32:
    return f32(math.log(np.float64(x)))


@formula
def sin(x: f32) -> f32:
    return f32(math.sin(np.float64(x)))


@formula
def cos(x: f32) -> f32:
    return f32(math.cos(np.float64(x)))


@formula
def atan2(y: f32, x: f32) -> f32:
    return f32(math.atan2(np.float64(y), np.float64(x)))


@formula
def sqrt(x: f32) -> f32:
    return np.sqrt(x)


@formula
def floor(x: f32) -> f32:
    return np.floor(x)


PRIMITIVES = (exp, log, sin, cos, atan2, sqrt, floor)


# Numba's and CUDA's own min and max treat NaN differently; these return their first argument.


@formula
def smaller(a: f32, b: f32) -> f32:
    return b if b < a else a


@formula
def larger(a: f32, b: f32) -> f32:
    return b if b > a else a


@formula
def clamp(x: f32, low: f32, high: f32) -> f32:
    return larger(smaller(x, high), low)
