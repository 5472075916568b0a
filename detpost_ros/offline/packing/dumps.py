"""A folder of .npz files, one a frame, and which of their arrays are the model's tensors."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.core import BoxFormat, candidates

from ..errors import InputError, listing, nearest
from ..folders import files_by_name
from ..ground_truth import Labels

_SCALE, _ZERO_POINT = '_scale', '_zero_point'
_FRAME_KEYS = ('image_hw', 'gt_boxes', 'gt_names', 'points')
_COUNT_TENSORS = ('num_boxes', 'num_dets', 'num_detections')  # TAO's and TensorRT's


class Quantisation(NamedTuple):
    scale: float
    zero_point: int


@dataclass
class Dump:
    tensors: dict[str, np.ndarray]
    image_size: tuple[int, int] | None
    labels: Labels | None
    points: np.ndarray | None


class Dumps:
    """The frames of a folder, in order of their names."""

    def __init__(self, folder: Path, tensor_names: Sequence[str] = ()) -> None:
        files = files_by_name(folder, ('.npz',))
        if not files:
            raise InputError(f'{folder} is not a folder with .npz files in it')
        keys = {}
        for name, path in files.items():
            with open_arrays(path) as arrays:
                keys[name] = tuple(arrays)

        usual = _usual_keys(files, keys)
        self.files = {name: path for name, path in files.items() if set(keys[name]) & set(usual)}
        self.skipped = [path.name for name, path in files.items() if name not in self.files]
        example = next(files[name] for name in files if keys[name] == usual)
        self._are_candidates = candidates.HEADER in usual
        names = candidates.NAMES if self._are_candidates else tensor_names
        self.tensor_names = list(names) or _guess_tensors(example)
        described = {name + end for name in self.tensor_names for end in ('', _SCALE, _ZERO_POINT)}
        with open_arrays(example) as arrays:
            self.has_image_sizes = self._image_size(arrays) is not None
        self.left_out = [key for key in usual if key not in {*described, *_FRAME_KEYS}]

        # A node takes one scale for each tensor, so those that vary are packed as float32.
        scales = _scales(example, self.files, self.tensor_names)
        self.widened = [tensor for tensor, found in scales.items() if len(found) > 1]
        self.quantisations = {key: min(found) for key, found in scales.items() if len(found) == 1}

    def box_format(self) -> BoxFormat | None:
        """Return the kind of box in the dumps' own labels, if any has some."""
        for path in self.files.values():
            with open_arrays(path) as arrays:
                if not _has_labels(arrays):
                    return None
                if arrays['gt_boxes'].size:
                    return _layout(arrays['gt_boxes'])
        return None

    def load(self, name: str, box_format: BoxFormat) -> Dump:
        """Read one frame. `box_format` is that of labels that do not show it, being empty."""
        with open_arrays(self.files[name]) as arrays:
            tensors = {key: self._tensor(arrays, key) for key in self.tensor_names}
            return Dump(
                tensors,
                self._image_size(arrays),
                _labels(arrays, box_format) if _has_labels(arrays) else None,
                arrays.get('points'),
            )

    def _image_size(self, arrays: Any) -> tuple[int, int] | None:
        if 'image_hw' in arrays:
            return _image_size(arrays['image_hw'])
        with suppress(ValueError):  # a bad frame is packed as it is
            return candidates.unpack(arrays).image_size if self._are_candidates else None
        return None

    def _tensor(self, arrays: Any, key: str) -> np.ndarray:
        if key not in arrays:
            raise ValueError(f'there is no array {key!r}{nearest(key, arrays)}')
        tensor: np.ndarray = arrays[key]
        if key in self.widened:
            scale, zero_point = map(np.float32, _quantisation(arrays, key))
            return (tensor.astype(np.float32) - zero_point) * scale
        # NumPy's default types, which no engine emits.
        narrow = {'f8': 'f4', 'i8': 'i4'}.get(tensor.dtype.str[1:], tensor.dtype.newbyteorder('='))
        return tensor.astype(narrow, copy=False)


@contextmanager
def open_arrays(path: Path) -> Iterator[Any]:
    """Open an .npz file, and put its name in front of any complaint about it."""
    try:
        with path.open('rb') as file, np.lib.npyio.NpzFile(file) as arrays:
            yield arrays
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f'{path}: {error}') from None


def _usual_keys(files: dict[str, Path], keys: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Return the keys of most files; in a draw, as of one frame and its anchors, the largest's."""
    counts = Counter(keys.values())
    name = max(files, key=lambda name: (counts[keys[name]], files[name].stat().st_size))
    return keys[name]


def _guess_tensors(path: Path) -> list[str]:
    """Take the arrays with three axes or more, since results saved beside them have fewer.

    A table of boxes, [1, K, 4] or with scores, also has its columns [1, K] and its count.
    """
    with open_arrays(path) as arrays:
        others = (*_FRAME_KEYS, *(key for key in arrays if key.endswith((_SCALE, _ZERO_POINT))))
        shapes = {key: _shape(arrays, key) for key in arrays if key not in others}
        if not any(shapes.values()):
            raise ValueError(f'none of its arrays ({listing(arrays)}) is a tensor')
    least = 3 if max(map(len, shapes.values())) >= 3 else 1
    tables = {shape[:2] for shape in shapes.values() if shape[2:] in ((4,), (5,))}
    return [
        key
        for key, shape in shapes.items()
        if len(shape) >= least or shape in tables or key in _COUNT_TENSORS
    ]


def _shape(arrays: Any, key: str) -> tuple[int, ...]:
    try:
        array = np.asarray(arrays[key])
    except ValueError:  # a pickled object, which is never loaded
        return ()
    return array.shape if array.dtype.kind in 'fiu' else ()


def _scales(
    example: Path, files: dict[str, Path], tensor_names: Sequence[str]
) -> dict[str, set[Quantisation]]:
    """Return the scales that each 8-bit tensor has in any dump; none if they are in the config."""
    with open_arrays(example) as arrays:
        narrow = [key for key in tensor_names if key in arrays and arrays[key].itemsize == 1]
        if not any(key + _SCALE in arrays for key in narrow):
            return {}
    scales: dict[str, set[Quantisation]] = {key: set() for key in narrow}
    for path in files.values():
        with open_arrays(path) as arrays:
            for key, found in scales.items():
                found.add(_quantisation(arrays, key))
    return scales


def _quantisation(arrays: Any, key: str) -> Quantisation:
    if key + _SCALE not in arrays:
        raise ValueError(f'{key} has 8 bits, but no {key + _SCALE} beside it as others have')
    scale, zero_point = arrays[key + _SCALE], np.asarray(arrays.get(key + _ZERO_POINT, 0))
    if scale.size != 1 or zero_point.size != 1 or not 0 < scale.item() < np.inf:
        raise ValueError(f'{key} needs one positive scale and one zero point')
    return Quantisation(float(scale.item()), int(zero_point.item()))


def _image_size(array: np.ndarray) -> tuple[int, int]:
    if array.size != 2 or not ((array > 0) & (array < 2**31)).all():
        raise ValueError(f'image_hw is {array.tolist()}; it must be a height and a width')
    return int(array.flat[0]), int(array.flat[1])


def _has_labels(arrays: Any) -> bool:
    return 'gt_boxes' in arrays and 'gt_names' in arrays


def _layout(boxes: np.ndarray) -> BoxFormat:
    """Columns after a cuboid's are a velocity, a class, or both."""
    for box_format in BoxFormat if boxes.ndim == 2 else ():
        if min(boxes.shape[1], BoxFormat.CUBOID.width) == box_format.width:
            return box_format
    raise ValueError(f'gt_boxes is {list(boxes.shape)}; it must have 4, 5, 7 or 9 columns')


def _labels(arrays: Any, box_format: BoxFormat) -> Labels:
    boxes, names = arrays['gt_boxes'].astype(float), arrays['gt_names'].astype(str).ravel().tolist()
    if not boxes.size:
        boxes = boxes.reshape(0, box_format.width)
    if _layout(boxes) is not box_format or len(boxes) != len(names):
        raise ValueError(
            f'gt_boxes is {list(boxes.shape)}; for {len(names)} gt_names, and like the other '
            f'dumps, it must be {[len(names), box_format.width]}'
        )
    labels = Labels.from_core(names, boxes[:, : box_format.width], box_format)
    if boxes.shape[1] >= box_format.width + 2:
        labels.velocities = boxes[:, box_format.width :][:, :2]
    return labels
