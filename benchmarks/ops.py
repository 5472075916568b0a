"""Every function in `ops`, on one core."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import frames, operator_inputs, simulated
from benchmarks.contest import Rival, contest, read_once, tuned_numpy, unchanged, with_goals
from benchmarks.operator_inputs import Inputs
from benchmarks.options import Options
from benchmarks.peers import operators, optional, paddle_ops
from benchmarks.peers.nms import Library, in_degrees, libraries, onnx_session
from benchmarks.table import Goal, Row, faster
from benchmarks.timing import race
from detpost_ros import onnx_export
from detpost_ros.core import ops

Measure = Callable[[str, Options], Row]

MULTICLASS: dict[str, Any] = {
    'score_threshold': 0.25,
    'nms_top_k': 1000,
    'keep_top_k': 300,
    'nms_threshold': 0.7,
    'nms_eta': 1.0,
    'normalized': True,
    'background_label': -1,
}
YOLO = {
    'anchors': [[116, 90, 156, 198, 373, 326], [30, 61, 62, 45, 59, 119], [10, 13, 16, 30, 33, 23]],
    'downsample_ratios': [32, 16, 8],
    'class_num': 80,
    'conf_thresh': 0.01,
    'nms_threshold': 0.45,
    'clip_bbox': True,
    'scale_x_y': 1.0,
}
RETINANET = {
    'score_threshold': 0.05,
    'nms_top_k': 1000,
    'keep_top_k': 100,
    'nms_threshold': 0.3,
    'nms_eta': 1.0,
}
PROPOSALS = {'nms_thresh': 0.7, 'min_size': 16, 'legacy_plus_one': True}
DISTRIBUTE: dict[str, Any] = {
    'roi_canonical_scale': 224,
    'roi_canonical_level': 4,
    'roi_min_level': 2,
    'roi_max_level': 5,
    'post_nms_top_n': 2000,
    'legacy_plus_one': True,
}
MULTIHEAD = {
    'multihead_label_mapping': operator_inputs.NUSCENES_HEADS,
    'score_threshold': 0.1,
    'nms_threshold': 0.2,
    'nms_pre_maxsize': 1000,
    'nms_post_maxsize': 83,
}


def rows(options: Options) -> Iterator[Row]:
    for what, measure in _cases(options):
        if options.wants(what):
            yield measure(what, options)


def _cases(options: Options) -> Iterator[tuple[str, Measure]]:
    bind = functools.partial
    for name, rotated in (('nms', False), ('nms_rotated', True)):
        for count in (10, 100, 1000, 10_000):
            yield f'`{name}`, {count:,} boxes in clusters', bind(_nms, rotated, count, 10)
        yield f'`{name}`, 1,500 boxes in clusters', bind(_nms, rotated, 1500, 10)
        yield f'`{name}`, 1,000 scattered boxes', bind(_nms, rotated, 1000, 1)
        yield f'`{name}`, 100,000 scattered boxes against 10,000', bind(_nms_growth, rotated)
    for count in (100, 1000):
        yield f'`iou_rotated`, {count:,} x {count:,}', bind(_iou_rotated, count)

    yolov8 = f'{"real" if options.real_files("coco_yolov8n") else "simulated"} YOLOv8'
    for score, batch in ((0.25, 1), (0.001, 1), (0.25, 10)):
        what = f'`multiclass_nms`, {yolov8}, score {score}' + (', 10 images' * (batch > 1))
        yield what, bind(_multiclass_nms, score, batch)
    yield '`multiclass_nms`, 1,000 x 81 per-class boxes', _per_class_nms
    if optional('onnx') and optional('onnxruntime'):
        yield f'`multiclass_nms` exported to ONNX Runtime, {yolov8}, score 0.25', _exported
    yield '`yolo_box_head`, 255 x 76 x 76', _yolo_box_head
    yield '`yolo_box_post`, 608 x 608', _yolo_box_post
    yield '`retinanet_detection_output`, 800 x 1344', _retinanet
    yield '`generate_proposals`, stride 16, 6,000 to 300', bind(_proposals, 16, 6000, 300)
    yield '`generate_proposals`, stride 4, 2,000 to 2,000', bind(_proposals, 4, 2000, 2000)
    yield '`collect_and_distribute`, 5,000 to 2,000', _collect_and_distribute
    yield '`pointpillars_multihead`, nuScenes', _multihead


def _draw(make: Callable[[simulated.Rng], Any], options: Options, count: int = 4) -> list[Any]:
    return [make(np.random.default_rng(options.seed + number)) for number in range(count)]


def _nms_growth(rotated: bool, what: str, options: Options) -> Row:
    boxes = simulated.rotated_boxes if rotated else simulated.upright_boxes
    nms = functools.partial(ops.nms_rotated if rotated else ops.nms, iou_threshold=0.3)
    inputs = _draw(
        lambda rng: {n: (boxes(rng, n, 1), rng.random(n, np.float32)) for n in (10_000, 100_000)},
        options,
    )
    rivals = {
        'few': lambda sizes: nms(*sizes[10_000]),
        'many': lambda sizes: nms(*sizes[100_000]),
    }
    few, many = race(rivals, inputs, 4 * options.seconds).values()
    return Row(
        what, many.median, many.p99, goals=[Goal(f'≤ 20 x {few.median:.3g} ms', 20 * few.median)]
    )


def _nms(rotated: bool, count: int, cluster: int, what: str, options: Options) -> Row:
    boxes = simulated.rotated_boxes if rotated else simulated.upright_boxes
    function, threshold = (ops.nms_rotated, 0.2) if rotated else (ops.nms, 0.5)
    inputs = _draw(
        lambda rng: (boxes(rng, count, cluster), simulated.distinct_scores(rng, [count])),
        options,
        min(100_000 // count, 500),
    )

    def rival(library: Library) -> Rival:
        return Rival(
            library.name,
            lambda x: library.call(x[0], x[1], threshold, count),
            lambda x: library.convert(*x),
        )

    ours = Rival('ours', lambda x: function(x[0], x[1], threshold))
    row = contest(what, ours, [rival(library) for library in libraries(rotated)], inputs, options)
    if not row.peers:
        return row
    best = min(row.peers.values())
    return with_goals(row, faster(5, best) if count >= 1000 else Goal('within 5 µs', best + 0.005))


def _iou_rotated(count: int, what: str, options: Options) -> Row:
    inputs = _draw(lambda rng: np.split(simulated.rotated_boxes(rng, 2 * count), 2), options, 10)
    peers = []
    if powerboxes := optional('powerboxes'):
        peers.append(
            Rival(
                'powerboxes',
                lambda pair: powerboxes.rotated_iou_distance(*pair),
                lambda pair: [in_degrees(boxes) for boxes in pair],
                lambda distances: 1 - distances,
            )
        )
    ours = Rival('ours', lambda pair: ops.iou_rotated(*pair))
    return _twice_as_fast(contest(what, ours, peers, inputs, options))


def _twice_as_fast(row: Row) -> Row:
    goals = [faster(2, min(row.peers.values()))] if row.peers else []
    if 'Paddle' in row.peers and len(row.peers) > 1:
        goals.append(faster(2, row.peers['Paddle'], 'Paddle'))
    return with_goals(row, *goals)


def _operator(
    name: str,
    settings: dict[str, Any],
    inputs: Sequence[Inputs],
    what: str,
    options: Options,
    answer: Callable[[Any], np.ndarray] = lambda results: results[0],
    scores: Callable[[Inputs], Sequence[np.ndarray]] | None = None,
    peers: Sequence[Rival] | None = None,
) -> Row:
    """Race an operator against Paddle's and `peers`, by default its namesake in tuned NumPy."""
    function, in_numpy = getattr(ops, name), getattr(operators, name)
    if peers is None:
        rotated = name == 'pointpillars_multihead'
        peers = list(
            tuned_numpy(
                lambda kit: lambda x: in_numpy(kit, **x, **settings), inputs, unchanged, rotated
            )
        )
    ours = Rival('ours', lambda x: function(**x, **settings), answer=answer)
    floor = None if scores is None else lambda x: read_once(scores(x))
    everyone = [*peers, *paddle_ops.rivals(name, settings)]
    return _twice_as_fast(contest(what, ours, everyone, inputs, options, floor))


def _yolov8_batches(options: Options, batch: int) -> list[Inputs]:
    outputs = [frame[0] for frame in frames.load('yolov8', 'real', 'float32', options).tensors]
    return [
        operator_inputs.from_yolov8([outputs[(first + i) % len(outputs)] for i in range(batch)])
        for first in range(len(outputs))
    ]


def _multiclass_nms(score: float, batch: int, what: str, options: Options) -> Row:
    settings, inputs = {**MULTICLASS, 'score_threshold': score}, _yolov8_batches(options, batch)
    return _operator(
        'multiclass_nms', settings, inputs, what, options, scores=lambda x: [x['scores']]
    )


def _per_class_nms(what: str, options: Options) -> Row:
    settings = {**MULTICLASS, 'score_threshold': 0.05, 'keep_top_k': 100, 'background_label': 0}
    inputs = _draw(operator_inputs.boxes_for_each_class, options, 20)
    return _operator('multiclass_nms', settings, inputs, what, options, peers=[])


def _exported(what: str, options: Options) -> Row:
    """Our exact graph, beside the bare operator, which has no caps and gives no rows."""
    ours = onnx_session(onnx_export.multiclass_nms(80, **MULTICLASS))
    text = """
        <ir_version: 7, opset_import: ["": 13]>
        bare (float[n, m, 4] bboxes, float[n, 80, m] scores) => (int64[k, 3] kept) {
            limit = Constant <value_ints = [300]> ()
            iou = Constant <value_floats = [0.7]> ()
            score = Constant <value_floats = [0.25]> ()
            kept = NonMaxSuppression(bboxes, scores, limit, iou, score)
        }"""
    bare = onnx_session(optional('onnx').parser.parse_model(text))
    return contest(
        what,
        Rival('ours', lambda x: ours.run(None, x), answer=lambda r: np.unique(r[1])),
        [Rival('NonMaxSuppression alone', lambda x: bare.run(None, x), answer=_distinct_boxes)],
        _yolov8_batches(options, 1),
        options,
    )


def _distinct_boxes(results: list[np.ndarray]) -> np.ndarray:
    return np.unique(results[0][:, 2])


def _yolo_box_head(what: str, options: Options) -> Row:
    inputs = _draw(lambda rng: {'x': operator_inputs.yolo_head(rng, (76, 76), 20)}, options)

    def planes(result: np.ndarray) -> np.ndarray:
        return result.reshape(255, -1)

    peer = Rival('NumPy', lambda x: operators.yolo_box_head(**x, class_num=80), answer=planes)
    settings = {'class_num': 80}
    return _operator(
        'yolo_box_head', settings, inputs, what, options, planes, lambda x: [x['x']], [peer]
    )


def _yolo_box_post(what: str, options: Options) -> Row:
    inputs = _draw(operator_inputs.yolo_box_post, options)
    return _operator('yolo_box_post', YOLO, inputs, what, options, scores=lambda x: x['heads'])


def _retinanet(what: str, options: Options) -> Row:
    name, inputs = (
        'retinanet_detection_output',
        _draw(operator_inputs.retinanet_detection_output, options, 3),
    )
    return _operator(name, RETINANET, inputs, what, options, scores=lambda x: x['scores'])


def _proposals(stride: int, before: int, after: int, what: str, options: Options) -> Row:
    sizes = [32] if stride == 4 else [32, 64, 128, 256, 512]
    inputs = _draw(lambda rng: operator_inputs.generate_proposals(rng, stride, sizes), options, 8)
    caps = {'pre_nms_top_n': before, 'post_nms_top_n': after}
    settings = {**PROPOSALS, **caps, 'spatial_scale': 1 / stride}

    def answer(results: Any) -> np.ndarray:
        rois, probs = results
        return operators.as_rows(rois[:, 0], probs, rois[:, 1:])

    return _operator(
        'generate_proposals', settings, inputs, what, options, answer, lambda x: [x['scores']]
    )


def _collect_and_distribute(what: str, options: Options) -> Row:
    def answer(results: Any) -> np.ndarray:
        return np.concatenate(results[1])[:, 1:]

    peer = Rival(
        'NumPy', lambda x: operators.collect_and_distribute(**x, **DISTRIBUTE), answer=answer
    )
    inputs = _draw(operator_inputs.collect_and_distribute, options, 20)
    return _operator(
        'collect_and_distribute', DISTRIBUTE, inputs, what, options, answer, peers=[peer]
    )


def _multihead(what: str, options: Options) -> Row:
    def answer(results: Any) -> np.ndarray:
        boxes, scores, labels, _ = results
        return operators.as_rows(labels, scores, boxes)

    inputs = _draw(operator_inputs.pointpillars_multihead, options)
    return _operator(
        'pointpillars_multihead', MULTIHEAD, inputs, what, options, answer, lambda x: x['cls_preds']
    )
