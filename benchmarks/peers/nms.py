"""The NMS libraries, each as a conversion to its own format and a call."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.peers import optional


@dataclass(frozen=True)
class Library:
    name: str
    convert: Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]
    # (boxes, scores, threshold, limit) -> indices, best first. Few can stop at the limit.
    call: Callable[[Any, Any, float, int], Any]

    def __call__(
        self, boxes: np.ndarray, scores: np.ndarray, threshold: float, limit: int
    ) -> np.ndarray:
        kept = self.call(*self.convert(boxes, scores), threshold, limit)
        return np.asarray(kept)[:limit].astype(np.intp, copy=False)


@functools.cache
def libraries(rotated: bool) -> list[Library]:
    """Those installed, for boxes (x1, y1, x2, y2) or, if rotated, (x, y, length, width, yaw)."""
    return list(_rotated() if rotated else _upright())


def _upright() -> Iterator[Library]:
    if optional('onnx') and optional('onnxruntime'):
        yield Library('ONNX Runtime', lambda b, s: (b[None], s[None, None]), _onnx_runtime_nms())
    if boxes := optional('powerboxes'):
        yield _powerboxes('powerboxes', boxes.nms, np.ascontiguousarray)
        yield _powerboxes('powerboxes R-tree', boxes.rtree_nms, np.ascontiguousarray)
    if cv2 := optional('cv2'):
        yield Library(
            'OpenCV',
            lambda b, s: (np.hstack([b[:, :2], b[:, 2:] - b[:, :2]], dtype=np.float64), s),
            lambda b, s, threshold, _: cv2.dnn.NMSBoxes(b, s, 0, threshold),
        )
    if vision := optional('torchvision'):
        tensor = optional('torch').from_numpy
        yield Library(
            'torchvision',
            lambda b, s: (tensor(b), tensor(s)),
            lambda b, s, threshold, _: vision.ops.nms(b, s, threshold),
        )


def _rotated() -> Iterator[Library]:
    if boxes := optional('powerboxes'):
        yield _powerboxes('powerboxes', boxes.rotated_nms, in_degrees)
        yield _powerboxes('powerboxes R-tree', boxes.rtree_rotated_nms, in_degrees)
    if cv2 := optional('cv2'):
        yield Library(
            'OpenCV',
            lambda b, s: ([(r[:2], r[2:4], r[4]) for r in in_degrees(b).tolist()], s),
            lambda b, s, threshold, _: cv2.dnn.NMSBoxesRotated(b, s, 0, threshold),
        )


_TO_DEGREES = np.array([1, 1, 1, 1, 180 / np.pi])


def in_degrees(boxes: np.ndarray) -> np.ndarray:
    return np.multiply(boxes, _TO_DEGREES, order='C')


def _powerboxes(name: str, nms: Callable[..., Any], convert: Callable[..., Any]) -> Library:
    return Library(
        name,
        lambda b, s: (convert(b), s.astype(np.float64)),
        lambda b, s, threshold, _: nms(b, s, threshold, 0.0),
    )


def onnx_session(model: Any) -> Any:
    runtime = optional('onnxruntime')
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(model.SerializeToString(), options, ['CPUExecutionProvider'])


def _onnx_runtime_nms() -> Callable[[Any, Any, float, int], np.ndarray]:
    @functools.cache
    def session(threshold: float, limit: int) -> Any:
        # Constants cost less a call than inputs do.
        text = f"""
            <ir_version: 7, opset_import: ["": 13]>
            nms (float[1, n, 4] boxes, float[1, 1, n] scores) => (int64[k, 3] kept) {{
                limit = Constant <value_ints = [{limit}]> ()
                threshold = Constant <value_floats = [{threshold:f}]> ()
                kept = NonMaxSuppression(boxes, scores, limit, threshold)
            }}"""
        return onnx_session(optional('onnx').parser.parse_model(text))

    def nms(boxes: Any, scores: Any, threshold: float, limit: int) -> np.ndarray:
        return session(threshold, limit).run(['kept'], {'boxes': boxes, 'scores': scores})[0][:, 2]

    return nms
