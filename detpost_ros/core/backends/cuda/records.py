"""The sizes and structs that the host shares with the kernels, each declared once."""

import re
from pathlib import Path

import numpy as np

from detpost_ros.core.limits import MAX_TENSORS
from detpost_ros.core.plan import Counter

KERNELS = Path(__file__).parent / 'kernels'

THREADS = 256
LARGE_BLOCK = 512  # threads of the kernels that have one block for each list
TILE = 16 * THREADS  # 16 elements for each thread are one 16-byte load at 8 bits, and four at 32
NMS_TILE = 64
IOU_TILE = 64
MAX_WINDOW_SIZE = 4096  # its overlap matrix takes 1 MB
BATCH_ADDRESSES = 260  # one image with `MAX_TENSORS`, or 64 images with three tensors

CONSTANTS = {
    'THREADS': THREADS,
    'LARGE_BLOCK': LARGE_BLOCK,
    'TILE': TILE,
    'NMS_TILE': NMS_TILE,
    'IOU_TILE': IOU_TILE,
    'MAX_WINDOW_SIZE': MAX_WINDOW_SIZE,
    'BATCH_ADDRESSES': BATCH_ADDRESSES,
    'NUM_COUNTERS': len(Counter),
    'NUM_TENSORS': 1 + MAX_TENSORS,
}


def _parse_structs(source: str) -> dict[str, np.dtype]:
    scalars = {'int': 'i4', 'unsigned': 'u4', 'float': 'f4', 'Bytes': 'i8'}
    structs: dict[str, np.dtype] = {}
    for alignment, name, body in re.findall(
        r'^struct (?:alignas\((\d+)\) )?(\w+) \{(.*?)^\};', source, re.MULTILINE | re.DOTALL
    ):
        members = re.findall(r'^ +(?:const )?(\w+)(\*?) (\w+)(?:\[(\w+)\])?;', body, re.MULTILINE)
        fields = [
            (
                member,
                'u8' if pointer else structs.get(type_name, scalars.get(type_name)),
                (CONSTANTS.get(size) or int(size),) if size else (),
            )
            for type_name, pointer, member, size in members
        ]
        if padding := -np.dtype(fields, align=True).itemsize % int(alignment or 1):
            fields.append(('padding', 'u1', (padding,)))
        structs[name] = np.dtype(fields, align=True)
    return structs


STRUCTS = _parse_structs((KERNELS / 'records.cuh').read_text())


def build_record(struct_name: str, **values: object) -> np.ndarray:
    """Return an array of one struct, in which the fields that `values` omits are 0."""
    record = np.zeros(1, STRUCTS[struct_name])
    for name, value in values.items():
        record[name] = value
    return record


class Argument:
    """The one struct that a kernel takes by value. `record` may change between launches.

    `table` is the address of the array of argument pointers that `cuLaunchKernel` takes.
    """

    def __init__(self, struct_name: str, **values: object) -> None:
        self.record = build_record(struct_name, **values)
        self._pointers = np.array([self.record.ctypes.data], np.uintp)
        self.table: int = self._pointers.ctypes.data

    def view_field(self, name: str) -> memoryview:
        """Return a flat view of a field, which Python writes faster than a NumPy array."""
        return self.record[name].reshape(-1).data
