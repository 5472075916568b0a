"""TFLite files: a flatbuffer, with Ultralytics' metadata zipped onto its end."""

from __future__ import annotations

import ast
import json
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from detpost_ros.core.limits import MAX_CONFIG_BYTES

from . import outputs, ultralytics
from .draft import Draft
from .network import Network, Tensor

# The numbers of the fields in TFLite's schema, and of its types.
_SUBGRAPHS = 2
_TENSORS, _INPUTS, _OUTPUTS = 0, 1, 2
_SHAPE, _TYPE, _NAME, _QUANTIZATION = 0, 1, 3, 4
_SCALE, _ZERO_POINT = 2, 3
_DTYPES = {0: 'f4', 1: 'f2', 2: 'i4', 3: 'u1', 4: 'i8', 6: '?', 7: 'i2', 9: 'i1', 10: 'f8'}


def read(draft: Draft, path: Path) -> Network:
    try:
        network, metadata = _network(path.read_bytes()), _metadata(path)
    except (struct.error, IndexError, SyntaxError, zipfile.BadZipFile, zlib.error):
        raise ValueError('it is not a whole TFLite model') from None
    if 'imgsz' not in metadata:
        outputs.describe(draft, network, None)
        return network
    # Of Ultralytics' two converters, the one that keeps channels first leaves final rows in pixels.
    is_in_pixels = ultralytics.has_rows(metadata) and not network.is_channels_last
    draft.box_units = 'pixels' if is_in_pixels else 'normalised'
    ultralytics.describe(draft, metadata, network)
    return network


def _metadata(path: Path) -> dict[str, Any]:
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        for name, parse in ('metadata.json', json.loads), ('temp_meta.txt', ast.literal_eval):
            if name in archive.namelist():
                with archive.open(name) as file:
                    return dict(parse(file.read(MAX_CONFIG_BYTES).decode()))
    return {}


def _network(data: bytes) -> Network:
    if data[4:8] != b'TFL3':
        raise ValueError('it is not a TFLite model')
    graph = _Table(data, _followed(data, 0)).tables(_SUBGRAPHS)[0]
    tensors = graph.tables(_TENSORS)
    inputs, results = (
        [_tensor(tensors[number]) for number in graph.numbers(side, 'i')]
        for side in (_INPUTS, _OUTPUTS)
    )
    return Network(inputs, results)


def _tensor(table: _Table) -> Tensor:
    name, kind = bytes(table.numbers(_NAME, 'B')).decode(), table.byte(_TYPE)
    scales: tuple[Any, ...] = ()
    zero_points: tuple[Any, ...] = ()
    if quantization := table.table(_QUANTIZATION):
        scales = quantization.numbers(_SCALE, 'f')
        zero_points = quantization.numbers(_ZERO_POINT, 'q')
    if kind not in _DTYPES or len(scales) > 1:
        raise ValueError(f'{name!r} has a type, or a scale for each channel, that cannot be read')
    encoding = (*scales, *zero_points[: len(scales)])
    return Tensor(name, table.numbers(_SHAPE, 'i'), np.dtype(_DTYPES[kind]), *encoding)


def _followed(data: bytes, at: int) -> int:
    return at + struct.unpack_from('<I', data, at)[0]


class _Table:
    """A flatbuffer's table. A field that is absent reads as 0, None or nothing."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at = data, at

    def _place(self, field: int) -> int:
        index = self._at - struct.unpack_from('<i', self._data, self._at)[0]
        if 4 + 2 * field >= struct.unpack_from('<H', self._data, index)[0]:
            return 0
        offset = struct.unpack_from('<H', self._data, index + 4 + 2 * field)[0]
        return offset and self._at + offset

    def byte(self, field: int) -> int:
        return (at := self._place(field)) and self._data[at]

    def table(self, field: int) -> _Table | None:
        at = self._place(field)
        return _Table(self._data, _followed(self._data, at)) if at else None

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        if not (at := self._place(field)):
            return ()
        start = _followed(self._data, at)
        (count,) = struct.unpack_from('<I', self._data, start)
        return struct.unpack_from(f'<{count}{code}', self._data, start + 4)

    def tables(self, field: int) -> list[_Table]:
        first = _followed(self._data, self._place(field)) + 4
        offsets = enumerate(self.numbers(field, 'I'))
        return [_Table(self._data, first + 4 * number + offset) for number, offset in offsets]
