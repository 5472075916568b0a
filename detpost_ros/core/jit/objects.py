"""Arrays into and out of compiled code, past Numba's conversions, which outlast a small frame.

Arrays go in as the `id` of a tuple that the caller keeps alive, and are read through the C ABI of
CPython and NumPy. So one compilation serves any number of them, of all types and layouts.
"""

import ctypes
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.np.numpy_support import as_dtype

from .compiler import jit
from .intrinsics import allocating, array_at, inlined, intrinsic, load_int32, load_int64, load_uint8

# Offsets in `PyObject`, `PyTupleObject`, `PyArrayObject_fields` and `PyArray_Descr`.
_HEAD, _ITEMS = object.__basicsize__, tuple.__basicsize__
_TYPE, _LENGTH = _HEAD - 8, _HEAD
_DATA, _RANK, _SHAPE, _STRIDES, _DTYPE = (_HEAD + 8 * field for field in (0, 1, 2, 3, 5))
_SCALAR_TYPE, _BYTE_ORDER = _HEAD, _HEAD + 10
_SWAPPED = ord(np.dtype(int).newbyteorder().byteorder)


# What `PyArray_GetNDArrayCVersion` returns in NumPy 1 and 2, whose C API tables agree.
_NUMPY_ABI_VERSIONS = (0x01000009, 0x02000000)


def _numpy_function(number: int) -> int:
    """Return the address of a function of NumPy's C API, whose numbers never change."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    builtin: Any = np.empty  # the name of its module differs among NumPy's versions
    table = unwrap(('PyCapsule_GetPointer', ctypes.pythonapi))(builtin.__self__._ARRAY_API, None)
    return table[number]


def _find_layout_mismatch() -> str | None:
    """Return the first struct field that is not where the offsets above say, if there is one."""

    def read(address: int, field_type: Any = ctypes.c_int64) -> int:
        return field_type.from_address(address).value

    if ctypes.sizeof(ctypes.c_void_p) != 8:
        return 'the size of a pointer'
    if ctypes.CFUNCTYPE(ctypes.c_uint)(_numpy_function(0))() not in _NUMPY_ABI_VERSIONS:
        return "NumPy's C API table"
    array = np.zeros((3, 5), np.dtype(np.float32).newbyteorder())
    arrays, dtype = (None, array), array.dtype
    # In order, since the last two follow pointers that only the earlier fields show to be valid.
    checks = {
        'PyObject.ob_type': lambda: read(id(array) + _TYPE) == id(np.ndarray),
        'PyTupleObject.ob_size': lambda: read(id(arrays) + _LENGTH) == len(arrays),
        'PyTupleObject.ob_item': lambda: read(id(arrays) + _ITEMS + 8) == id(array),
        'PyArrayObject.data': lambda: read(id(array) + _DATA) == array.ctypes.data,
        'PyArrayObject.nd': lambda: read(id(array) + _RANK, ctypes.c_int32) == array.ndim,
        'PyArrayObject.descr': lambda: read(id(array) + _DTYPE) == id(dtype),
        'PyArray_Descr.typeobj': lambda: read(id(dtype) + _SCALAR_TYPE) == id(dtype.type),
        'PyArray_Descr.byteorder': lambda: (
            read(id(dtype) + _BYTE_ORDER, ctypes.c_uint8) == _SWAPPED
        ),
        'PyArrayObject.dimensions': lambda: read(read(id(array) + _SHAPE)) == array.shape[0],
        'PyArrayObject.strides': lambda: read(read(id(array) + _STRIDES)) == array.strides[0],
    }
    return next((field for field, matches in checks.items() if not matches()), None)


def verify_struct_layouts() -> None:
    """Raise `ImportError` unless CPython and NumPy have the layouts that compiled code reads."""
    if field := _find_layout_mismatch():
        raise ImportError(
            f'detpost_ros cannot run on {platform.python_implementation()} '
            f'{platform.python_version()} with NumPy {np.__version__}: {field} differs from the '
            'layout that its compiled code reads. Use 64-bit CPython with NumPy 1.22 to 2.x'
        )


verify_struct_layouts()

# A symbol, since an address would not outlive the process in cached code.
_EMPTY = 'detpost_ros_PyArray_Empty'
binding.add_symbol(_EMPTY, _numpy_function(184))


@inlined
def _length_of(arrays: int) -> int:
    return load_int64(arrays + _LENGTH)


@inlined
def _item_of(arrays: int, position: int) -> int:
    return load_int64(arrays + _ITEMS + 8 * position)


@inlined
def _data_of(array: int) -> int:
    """Return the address of an array's first element."""
    return load_int64(array + _DATA)


@allocating
def addresses_of(arrays: int) -> np.ndarray:
    addresses = np.empty(_length_of(arrays), np.int64)
    for position in range(len(addresses)):
        addresses[position] = _data_of(_item_of(arrays, position))
    return addresses


@allocating
def vector_in(arrays: int, position: int, dtype: Any) -> np.ndarray:
    """Return one of the arrays, which must be contiguous and of this dtype."""
    array = _item_of(arrays, position)
    return array_at(_data_of(array), load_int64(load_int64(array + _SHAPE)), dtype)


@allocating
def matrix_in(arrays: int, position: int, dtype: Any) -> np.ndarray:
    """Do as `vector_in`, for two axes."""
    array = _item_of(arrays, position)
    shape = load_int64(array + _SHAPE)
    return array_at(_data_of(array), (load_int64(shape), load_int64(shape + 8)), dtype)


@allocating
def record_in(array: int, dtype: Any) -> Any:
    """Return the one record of an array, given that array's `id`."""
    return array_at(_data_of(array), 1, dtype)[0]


def layout_record(arrays: Sequence[Any]) -> np.ndarray | None:
    """Describe arrays for `have_layout`, if they are NumPy's, in this machine's byte order."""
    if not all(type(array) is np.ndarray and array.dtype.isnative for array in arrays):
        return None
    if any(array.dtype.type is np.void for array in arrays):  # the type does not identify the dtype
        return None
    numbers = [len(arrays)]
    for array in arrays:
        numbers += id(np.ndarray), id(array.dtype.type), array.ndim, *array.shape, *array.strides
    return np.array(numbers, np.int64)


@jit
def have_layout(arrays: int, record: int) -> bool:
    """Tell whether a tuple holds just such arrays as a `layout_record` describes."""
    at = _data_of(record) + 8
    if _length_of(arrays) != load_int64(at - 8):
        return False
    for position in range(_length_of(arrays)):
        array, rank = _item_of(arrays, position), load_int64(at + 16)
        if load_int64(array + _TYPE) != load_int64(at):
            return False
        dtype = load_int64(array + _DTYPE)
        if (
            load_int64(dtype + _SCALAR_TYPE) != load_int64(at + 8)
            or load_uint8(dtype + _BYTE_ORDER) == _SWAPPED
            or load_int32(array + _RANK) != rank
        ):
            return False
        at += 24
        for field in _SHAPE, _STRIDES:
            for axis in range(rank):
                if load_int64(load_int64(array + field) + 8 * axis) != load_int64(at):
                    return False
                at += 8
    return True


class _Returned(types.Array):
    """An array on its way to Python."""


extending.register_model(_Returned)(models.ArrayModel)


@intrinsic
def returned(typing: Any, array: Any) -> Any:
    """Mark a contiguous array that a compiled function returns."""
    if array.layout != 'C':
        return None
    marked = _Returned(array.dtype, array.ndim, array.layout, name=f'returned {array}')

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, array, args[0])
        return args[0]

    return marked(array), emit


@extending.box(_Returned)
def _box(kind: Any, array: Any, boxing: Any) -> Any:
    """Copy into an array of NumPy's own, which is quicker than Numba's wrapping."""
    context, builder, python = boxing.context, boxing.builder, boxing.pyapi
    pointer, number = cgutils.voidptr_t, ir.IntType(32)
    native = context.make_array(kind)(context, builder, array)
    dtype = boxing.env_manager.read_const(boxing.env_manager.add_const(as_dtype(kind.dtype)))
    python.incref(dtype)  # the new array takes a reference
    empty = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(pointer, [number, pointer, pointer, number]), _EMPTY
    )
    shape = builder.bitcast(cgutils.alloca_once_value(builder, native.shape), pointer)
    boxed = builder.call(empty, [number(kind.ndim), shape, dtype, number(0)])
    with builder.if_then(cgutils.is_not_null(builder, boxed), likely=True):
        field = builder.bitcast(builder.gep(boxed, [number(_DATA)]), pointer.as_pointer())
        cgutils.raw_memcpy(
            builder, builder.load(field), native.data, native.nitems, native.itemsize
        )
    context.nrt.decref(builder, kind, array)
    return boxed
