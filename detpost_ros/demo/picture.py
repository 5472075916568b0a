"""Draws the nodes' detections on the simulated image and scan."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon, Rectangle

from detpost_ros.demo.street import GROUND, WHOLE, corners
from detpost_ros.messages.detections import DetectionList

_BACKGROUND, _TEXT = '#12151c', '#d7dce5'
_COLOURS = {
    **dict.fromkeys(['car', 'Car'], '#3ddcff'),
    **dict.fromkeys(['person', 'Pedestrian'], '#ffd23d'),
    **dict.fromkeys(['bicycle', 'Cyclist'], '#ff6fd8'),
}
_AHEAD, _LEFT, _RIGHT = 54.0, 18.5, -17.0  # the part of the scan that is shown, in metres


def save_picture(
    path: Path, image: np.ndarray, in_image: DetectionList, scan: np.ndarray, in_scan: DetectionList
) -> None:
    figure = Figure(figsize=(16, 7.1), dpi=100, facecolor=_BACKGROUND)
    _draw_image(figure.add_axes((0.01, 0.02, 0.715, 0.906)), image, in_image)
    _draw_scan(figure.add_axes((0.74, 0.06, 0.25, 0.866)), scan, in_scan)
    figure.savefig(path)


def _draw_image(axes: Axes, image: np.ndarray, found: DetectionList) -> None:
    axes.imshow(image, interpolation='bilinear')
    captions: list[np.ndarray] = []
    for index in np.argsort(-found.boxes[:, 3]):  # nearest first
        x1, y1, x2, y2 = found.boxes[index]
        name = found.class_ids[index]
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=_COLOURS[name], lw=1.6))
        # A bicycle's top is behind its rider.
        corner = np.array([x1, y2 + 16 if name == 'bicycle' else y1 - 4])
        if y2 - y1 > 45 and all((abs(corner - other) > (95, 18)).any() for other in captions):
            captions.append(corner)
            plate = {'facecolor': _COLOURS[name], 'linewidth': 0, 'pad': 1.2}
            caption = f'{name} {found.scores[index]:.2f}'
            axes.text(corner[0], corner[1], caption, size=9, bbox=plate, clip_on=True)
    _finish(axes, 'camera_node: YOLOv8 tensors of a simulated street')


def _draw_scan(axes: Axes, scan: np.ndarray, found: DetectionList) -> None:
    """Draw from above, with x up and y to the left."""
    raised = scan[:, 2] > GROUND + 0.15
    for points, colour in (scan[~raised], '#39435a'), (scan[raised], '#c3cbdc'):
        axes.scatter(points[:, 1], points[:, 0], s=1.2, c=colour, linewidths=0)
    for box, name in zip(found.boxes, found.class_ids):
        footprint = corners(box, WHOLE)[0, [0, 2, 6, 4], 1::-1]
        colour = _COLOURS[name]
        axes.add_patch(Polygon(footprint, facecolor=colour + '40', edgecolor=colour, lw=1.3))
        nose = box[:2] + (box[3] / 2 + 0.6) * np.array([np.cos(box[6]), np.sin(box[6])])
        axes.plot([box[1], nose[1]], [box[0], nose[0]], color=colour, lw=1.1)
    for metres in range(10, int(_AHEAD), 10):
        axes.text(_RIGHT + 0.2, metres, f'{metres} m', color='#8791a6', size=8, ha='right')
    axes.plot(0, 0, '^', color=_TEXT, markersize=9)
    axes.set(xlim=(_LEFT, _RIGHT), ylim=(-1.5, _AHEAD), aspect='equal')
    key = [Patch(color=_COLOURS[name], label=name) for name in ('Car', 'Pedestrian', 'Cyclist')]
    style = {'frameon': False, 'labelcolor': _TEXT, 'fontsize': 9, 'handlelength': 1}
    axes.legend(handles=key, loc='upper center', bbox_to_anchor=(0.5, 0.01), ncol=3, **style)
    _finish(axes, 'lidar_node: PointPillars tensors')


def _finish(axes: Axes, title: str) -> None:
    axes.set_axis_off()
    axes.set_anchor('N')
    axes.set_title(title, color=_TEXT, size=14, loc='left', pad=12)
