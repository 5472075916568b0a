"""PaddlePaddle's CPU operators, called directly on tensors that it already owns."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.contest import Rival
from benchmarks.options import remark
from benchmarks.peers import optional
from benchmarks.peers.operators import as_rows

Inputs = dict[str, Any]


def rivals(operator: str, settings: dict[str, Any]) -> Iterator[Rival]:
    """Paddle's version of one of our operators, if it has one that runs on the CPU."""
    if operator in OPERATORS and (paddle := optional('paddle')):
        if operator == 'retinanet_detection_output' and not hasattr(paddle._legacy_C_ops, operator):
            remark(f'Peer absent: PaddlePaddle {paddle.__version__} has no {operator}; 2.6.2 has')
            return
        arrange, call, answer = OPERATORS[operator](paddle, settings)

        def owned(value: Any) -> Any:
            return [owned(x) for x in value] if isinstance(value, list) else paddle.to_tensor(value)

        yield Rival(
            'Paddle',
            call,
            lambda inputs: [owned(x) for x in arrange(inputs)],
            answer,
        )


def _attributes(settings: dict[str, Any]) -> list[Any]:
    return [item for pair in settings.items() for item in pair]


def _first(results: Any) -> np.ndarray:
    return results[0].numpy()


def _multiclass_nms(paddle: Any, s: dict[str, Any]) -> tuple[Callable[..., Any], ...]:
    names = ('score_threshold', 'nms_top_k', 'keep_top_k', 'nms_threshold', 'normalized', 'nms_eta')
    arguments = [s[name] for name in (*names, 'background_label')]

    def call(tensors: list[Any]) -> Any:
        bboxes, scores, rois_num, *_ = *tensors, None
        return paddle._C_ops.multiclass_nms3(bboxes, scores, rois_num, *arguments)

    return dict.values, call, _first


def _retinanet(paddle: Any, s: dict[str, Any]) -> tuple[Callable[..., Any], ...]:
    operator, attributes = paddle._legacy_C_ops.retinanet_detection_output, _attributes(s)
    return dict.values, lambda tensors: operator(*tensors, *attributes), lambda rows: rows.numpy()


def _generate_proposals(paddle: Any, s: dict[str, Any]) -> tuple[Callable[..., Any], ...]:
    arguments = s['pre_nms_top_n'], s['post_nms_top_n'], s['nms_thresh'], float(s['min_size'])

    def arrange(inputs: Inputs) -> list[np.ndarray]:
        # Paddle takes every cell's anchors, with variances, and the image's size alone.
        y, x = np.indices(inputs['scores'].shape[2:], np.float32) / s['spatial_scale']
        anchors = np.stack([x, y, x, y], axis=-1)[:, :, None] + inputs['anchors']
        size = inputs['im_info'][:, :2].copy()
        return [inputs['scores'], inputs['bbox_deltas'], size, anchors, np.ones_like(anchors)]

    def answer(results: Any) -> np.ndarray:
        scores = results[1].numpy()[:, 0]
        return as_rows(np.zeros(len(scores)), scores, results[0].numpy())

    return arrange, lambda t: paddle._C_ops.generate_proposals(*t, *arguments, 1.0, True), answer


def _collect_and_distribute(paddle: Any, s: dict[str, Any]) -> tuple[Callable[..., Any], ...]:
    names = 'roi_min_level', 'roi_max_level', 'roi_canonical_level', 'roi_canonical_scale'
    arguments = [s[name] for name in names]

    def arrange(inputs: Inputs) -> list[list[np.ndarray]]:
        return [
            [rois[:, 1:].copy() for rois in inputs['rois']],
            [probs[:, None] for probs in inputs['probs']],
            [np.array([len(probs)], np.int32) for probs in inputs['probs']],
        ]

    def call(tensors: list[Any]) -> Any:
        rois, count = paddle._legacy_C_ops.collect_fpn_proposals(
            *tensors, 'post_nms_topN', s['post_nms_top_n']
        )
        return paddle._C_ops.distribute_fpn_proposals(rois, count, *arguments, True)

    def answer(results: Any) -> np.ndarray:
        return np.concatenate([level.numpy().reshape(-1, 4) for level in results[0]])

    return arrange, call, answer


OPERATORS = {
    'multiclass_nms': _multiclass_nms,
    'retinanet_detection_output': _retinanet,
    'generate_proposals': _generate_proposals,
    'collect_and_distribute': _collect_and_distribute,
}
