"""Numba compilation, through the cache of compiled code."""

from __future__ import annotations

import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, ccallback, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from ..plan import Decoder, arity
from . import code_cache
from .intrinsics import address_of, inlined, load_floats


class _Cache(caching.NullCache):
    """In place of Numba's own, which trusts a damaged file and watches one source file only."""

    def __init__(self, name: str, *functions: Callable[..., Any]) -> None:
        self._name, self._functions = name, functions

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        stored = code_cache.load(self._key(sig, target_context.codegen()))
        return stored and compiler.CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # their addresses end with the process
            code_cache.save(self._key(sig, cres.codegen), serialize.dumps(cres._reduce()))

    def _key(self, signature: Any, codegen: Any) -> str:
        files = sorted({inspect.getfile(function) for function in self._functions})
        sources = [Path(file).read_bytes() for file in files]
        machine = codegen.magic_tuple(), numba.__version__, sys.version
        return repr((self._name, str(signature), machine, sources))


def jit(function: Callable[..., Any] | None = None, *, nogil: bool = False) -> Any:
    """Compile a function that Python calls: `numba.njit`, cached, with NumPy's division."""
    if function is None:
        return partial(jit, nogil=nogil)
    dispatcher: Any = numba.njit(error_model='numpy', nogil=nogil)(function)
    named = map(function.__globals__.get, function.__code__.co_names)
    imported = [callee.py_func for callee in named if isinstance(callee, Dispatcher)]
    dispatcher._cache = _Cache(function.__qualname__, function, *imported)
    dispatcher.compile = partial(_compile_alone, function.__qualname__, dispatcher.compile)
    return dispatcher


@cache
def with_integers(function: Any) -> Callable[..., Any]:
    """Compile a `jit` function of integers, for calls that skip Numba's look at their types."""
    return function.compile((numba.int64,) * function.py_func.__code__.co_argcount)


def _compile_alone(name: str, compile_it: Callable[..., Any], *signature: Any) -> Any:
    # Numba's lock first, or two threads could each hold what the other waits for.
    with global_compiler_lock, code_cache.alone(name):
        return compile_it(*signature)


@cache
def compiled_decoder(decoder: Decoder) -> Any:
    """Compile a formula by itself, so that the stages are compiled once for all heads."""
    runs, scalars, _ = arity(decoder)
    split = _splitter(runs)

    def decode(first: Any, count: int, box: Any) -> None:
        values, start = numba.carray(first, count), count - scalars if runs else 0
        arguments = split(values, start // max(runs, 1)) + load_floats(
            address_of(values) + 4 * start, scalars
        )
        results = decoder(*arguments)
        for position in range(len(results)):
            box[position] = results[position]

    decode.__qualname__ = name = f'{decoder.__module__}.{decoder.__qualname__}'
    floats = numba.types.CPointer(numba.float32)
    callback: Any = ccallback.CFunc(
        decode,
        ((floats, numba.int64, floats), numba.void),
        {},
        {'error_model': 'numpy'},
    )
    formulas = list(_formulas_behind(decoder))
    callback._cache = _Cache(repr((name, *map(_constants_of, formulas))), *formulas)
    _compile_alone(name, callback.compile)
    return callback


@cache
def _splitter(runs: int) -> Callable[[np.ndarray, int], tuple]:
    """Return what cuts so many runs of a length from an array: Numba builds no tuple in a loop."""
    if not runs:
        return inlined(lambda values, length: ())
    rest = _splitter(runs - 1)
    return inlined(lambda values, length: (values[:length], *rest(values[length:], length)))


def _formulas_behind(formula: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    yield formula
    for name in formula.__code__.co_names:
        callee = formula.__globals__.get(name)
        if inspect.isfunction(callee) and callee is not formula:
            yield from _formulas_behind(callee)


def _constants_of(formula: Callable[..., Any]) -> list[float]:
    """Return the module's numbers that a formula uses, since another file may define them."""
    named = map(formula.__globals__.get, formula.__code__.co_names)
    return [float(value) for value in named if isinstance(value, (int, float, np.floating))]
