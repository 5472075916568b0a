"""Paddle's yolo_box_head and yolo_box_post."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..backends import pytorch
from ..backends.selection import CPU
from ..backends.tensors import Array
from ..box_format import BoxFormat
from ..errors import SettingsError, TensorError
from ..formulas.boxes import Box2D, centre_box
from ..formulas.scalar import f32, formula, larger, smaller
from ..heads.yolo_raw import cell_centre, level_segment
from ..plan import Labelling, Plan, Survivors
from ..views import View, constants
from .arguments import require_levels, require_range, require_shape
from .operands import convert_to_float32, load_operands
from .stages import by_label, counts_of, detection_rows, rules_of, run_batch


def yolo_box_head(x: Array, class_num: int) -> Array:
    """Activate a raw [N, A (5 + C), H, W] head: exp for width and height, sigmoid for the rest."""
    backend, library, (array,) = load_operands(x)
    batch, channels, rows, columns = require_shape('x', array, 'N', 'A (5 + C)', 'H', 'W')
    if class_num < 1 or channels % (5 + class_num):
        raise TensorError(
            f'x has shape {list(array.shape)}; a multiple of 5 + {class_num} channels fits'
        )
    shape = batch, channels // (5 + class_num), 5 + class_num, rows, columns
    # Elementwise work, which the arrays' own library does well; CuPy answers NumPy's ufuncs.
    if backend is not CPU and pytorch.is_tensor(x):
        raw = x.detach().float().reshape(shape)
        activated = raw.sigmoid()
        activated[:, :, 2:4] = raw[:, :, 2:4].exp()
        return activated.reshape(array.shape)
    raw = convert_to_float32(array).reshape(shape)
    with np.errstate(over='ignore'):
        activated = np.negative(raw)
        np.exp(activated, out=activated)
        activated += 1
        np.divide(1, activated, out=activated)
        activated[:, :, 2:4] = np.exp(raw[:, :, 2:4])
    activated = activated.reshape(array.shape)
    return library.from_host(activated) if backend is CPU else activated


@formula
def paddle_yolo_box(
    x: f32, y: f32, width: f32, height: f32,
    column: f32, row: f32, anchor_width: f32, anchor_height: f32,
    shape_height: f32, shape_width: f32, scale_y: f32, scale_x: f32,
    rows: f32, columns: f32, stride: f32, scale_x_y: f32, is_clipped: f32,
) -> Box2D:  # fmt: skip
    image_width, image_height = shape_width / scale_x, shape_height / scale_y
    x1, y1, x2, y2, keep = centre_box(
        cell_centre(x, column, image_width, scale_x_y) / columns,
        cell_centre(y, row, image_height, scale_x_y) / rows,
        width * anchor_width * image_width / (stride * columns),
        height * anchor_height * image_height / (stride * rows),
    )
    if is_clipped:
        x1, y1 = larger(x1, f32(0)), larger(y1, f32(0))
        x2, y2 = smaller(x2, image_width - f32(1)), smaller(y2, image_height - f32(1))
    return x1, y1, x2, y2, keep


def yolo_box_post(
    heads: Sequence[Array],
    image_shape: Array,
    image_scale: Array,
    *,
    anchors: Sequence[Sequence[float]],
    downsample_ratios: Sequence[int],
    class_num: int,
    conf_thresh: float = 0.01,
    nms_threshold: float = 0.45,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
) -> tuple[Array, Array]:
    """Decode the cells of activated heads whose objectness is >= `conf_thresh`, and run NMS.

    Each head is [N, A (5 + C), H, W] from `yolo_box_head`, with a flat list of A widths and
    heights in `anchors`. Boxes are in an image of `image_shape` / `image_scale`, both [N, 2] as
    (height, width). A cell takes its best class, and scores objectness x probability.

    Returns rows [K, 6] of (label, score, x1, y1, x2, y2) by image, label, then score; and int32
    counts [N].
    """
    require_levels(heads=heads, anchors=anchors, downsample_ratios=downsample_ratios)
    backend, library, (shapes, scales, *heads) = load_operands(image_shape, image_scale, *heads)
    batch = require_shape('image_shape', shapes, 'N', 2)[0]
    require_shape('image_scale', scales, batch, 2)
    require_range('class_num', class_num, 1)
    levels = []
    for level, (head, listed, ratio) in enumerate(zip(heads, anchors, downsample_ratios)):
        sizes = tuple(np.ravel(listed).tolist())
        if not sizes or len(sizes) % 2:
            raise SettingsError(f'anchors[{level}] is {list(sizes)}; widths and heights fit')
        require_shape(f'heads[{level}]', head, batch, len(sizes) // 2 * (5 + class_num), 'H', 'W')
        if 0 not in head.shape:
            levels.append((head, (sizes, require_range('downsample_ratios', ratio, 1))))

    rules = rules_of(
        class_num,
        nms_threshold=float(nms_threshold),
        labelling=Labelling.BEST,
        objectness_threshold=max(require_range('conf_thresh', conf_thresh), 0),
    )
    facts = (tuple(level for _, level in levels), class_num, float(scale_x_y), bool(clip_bbox))
    found = [Survivors.none(BoxFormat.UPRIGHT_2D)] * batch
    if levels:
        frames = [
            [shapes[image], scales[image], *(head[image] for head, _ in levels)]
            for image in range(batch)
        ]
        found = [*map(by_label, run_batch(backend, _plan, facts, frames, rules))]
    return library.from_host(detection_rows(found)), library.from_host(counts_of(found))


def _plan(views: Sequence[View], levels: tuple, classes: int, scale_x_y: float, clip: bool) -> Plan:
    shape, scale, *heads = views
    segments = []
    for head, (sizes, stride) in zip(heads, levels):
        anchors, grid = np.reshape(sizes, (-1, 2)), head.shape[1:]
        cells = head.fit(len(anchors), 5 + classes, *grid).transpose(0, 2, 3, 1)
        facts = constants([*grid, stride, scale_x_y, clip])
        segments.append(level_segment(cells, anchors, shape, scale, facts))
    return Plan(tuple(segments), classes, paddle_yolo_box, BoxFormat.UPRIGHT_2D)
