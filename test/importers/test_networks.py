"""ONNX, TFLite and engine files."""

import json
import re

import numpy as np
import pytest

from detpost_ros.core import Postprocessor, load_settings

from .conftest import assert_has
from .files import NAMES, metadata, older, onnx_model, tflite_model

PROTOTYPES = {'output1': [1, 32, 96, 160]}
GRIDS = [(48, 80), (24, 40), (12, 20)]


@pytest.fixture
def onnx(tmp_path):
    return lambda *args, **more: onnx_model(tmp_path / 'model.onnx', *args, **more)


@pytest.mark.parametrize(
    ('facts', 'shape', 'expected'),
    [
        (metadata(), [1, 7, 5040], {'head': 'yolov8', 'strides': [8, 16, 32]}),
        (metadata(), [6, 7, 20400], {'strides': [4, 8, 16, 32]}),
        (metadata(stride=64), ['batch', 'c', 'anchors'], {'strides': [8, 16, 32, 64]}),
        (metadata(args={'nms': True}), [1, 300, 6], {'head': 'yolo_end2end'}),
        (metadata(end2end=True), [1, 300, 6], {'head': 'yolo_end2end', 'box_units': 'pixels'}),
        (older(metadata()), [1, 300, 6], {'head': 'yolo_end2end'}),
        (older(metadata()), [1, 7, 5040], {'head': 'yolov8'}),
        (metadata(task='segment'), [1, 39, 5040], {'extra_channels': 32}),
        (metadata(task='segment', end2end=True), [1, 300, 38], {'extra_channels': 32}),
        (metadata(task='pose', kpt_shape=[5, 2]), [1, 17, 5040], {'extra_channels': 10}),
        (metadata(task='obb'), [1, 8, 5040], {'oriented': True}),
        (metadata(task='obb', end2end=True), [1, 300, 7], {'box_order': 'cxcywh'}),
        (metadata(head='RTDETRDecoder'), [1, 300, 6], {'box_units': 'normalised'}),
        (metadata(head='RTDETRDecoder'), [1, 300, 7], {'tensor_columns': ['box+scores']}),
        (
            metadata(args={'name': 'rk3588', 'quantize': 8}),
            [1, 7, 5040],
            {'box_units': 'normalised'},
        ),
    ],
)
def test_ultralytics_metadata(init, onnx, facts, shape, expected):
    outputs = {'output0': shape, **(PROTOTYPES if facts['task'] == 'segment' else {})}
    settings = init(onnx(outputs, facts=facts)).settings
    assert_has(settings, class_names=NAMES, input_size=[384, 640], **expected)


def test_a_config_finds_a_planted_box_in_the_image(init, onnx):
    written = init(onnx({'output0': [1, 7, 5040]}, facts=metadata()))
    output = np.zeros((1, 7, 5040), np.float32)
    output[0, :, 9] = 320, 192, 100, 50, 0, 0.9, 0
    found = Postprocessor(written.settings)(output, image_size=(720, 1280))
    assert (found.boxes.tolist(), found.labels.tolist()) == ([[540, 310, 740, 410]], [1])
    assert len(written.text.splitlines()) == 5
    assert re.search(r'Read .*Assumed.*resize.*camera\.launch\.py config:=/', written.report, re.S)


def test_open_sizes_follow_from_the_graph_without_its_external_weights(init, tmp_path):
    onnx = pytest.importorskip('onnx')
    text = """<ir_version: 8, opset_import: ["": 17]>
        model (float[batch, 3, h, w] images) => (float[batch, 7, cells] output0) {
            shape = Constant <value_ints = [1, 7, -1]> ()
            map = Conv <strides = [16, 16]> (images, weights)
            output0 = Reshape(map, shape)
        }"""
    model = onnx.parser.parse_model(text)
    weights = onnx.numpy_helper.from_array(np.ones((7, 3, 16, 16), np.float32), 'weights')
    model.graph.initializer.append(weights)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata().items()})
    onnx.save(model, tmp_path / 'model.onnx', save_as_external_data=True, location='weights')
    (tmp_path / 'weights').unlink()
    assert_has(init(tmp_path / 'model.onnx').settings, strides=[16], input_size=[384, 640])
    smaller = init(tmp_path / 'model.onnx', '--set', 'input_size=[64, 96]')
    assert_has(smaller.settings, strides=[16], input_size=[64, 96])


def maps(*channels, last=False):
    return {
        f'map{level}_{number}': [1, *grid, count] if last else [1, count, *grid]
        for level, grid in enumerate(GRIDS)
        for number, count in enumerate(channels)
    }


def numbered(count):
    return [str(label) for label in range(count)]


ROWS = {'boxes': [1, 5040, 4], 'scores': [1, 5040]}
DETR = {'labels': ([1, 300], 'i8'), 'boxes': [1, 300, 4], 'scores': [1, 300]}
SIZED = {'images': [1, 3, 384, 640], 'orig_target_sizes': ([1, 2], 'i8')}


@pytest.mark.parametrize(
    ('outputs', 'expected'),
    [
        ({'out': [1, 9, 5040]}, {'head': 'yolov8', 'class_names': numbered(5)}),
        ({'out': [1, 5040, 5]}, {'head': 'yolov8', 'class_names': numbered(1)}),
        ({'out': [1, 39, 5040], **PROTOTYPES}, {'extra_channels': 32, 'class_names': numbered(3)}),
        ({'out': [1, 15120, 85]}, {'head': 'yolov5', 'class_names': numbered(80)}),
        ({'out': [1, 15120, 85], **maps(255)}, {'head': 'yolov5', 'tensor_names': ['out']}),
        ({'output': ['N', 7]}, {'tensor_columns': ['unused+box+class+score']}),
        (maps(64, 80), {'head': 'yolov8_raw', 'logits': True, 'class_names': numbered(80)}),
        (maps(3, 68, last=True), {'tensor_names': [f'map{n // 2}_{1 - n % 2}' for n in range(6)]}),
        (maps(64, 3, 1), {'tensor_names': [*maps(64, 3)], 'strides': [8, 16, 32]}),
        (
            {
                'num_dets': ([1, 1], 'i4'),
                'det_boxes': [1, 100, 4],
                'det_scores': [1, 100],
                'det_classes': ([1, 100], 'i4'),
            },
            {'tensor_columns': ['count', 'box', 'score', 'class'], 'row_kind': 'after_nms'},
        ),
        (
            {'dets': ['batch', 'N', 5], 'labels': (['batch', 'N'], 'i8')},
            {'tensor_columns': ['box+score', 'class'], 'resize': 'letterbox_corner_rounded'},
        ),
        (ROWS | {'class_idx': ([1, 5040], 'u1')}, {'row_kind': 'before_nms', 'nms_threshold': 0.7}),
        (ROWS | {'scores': [1, 5040, 4]}, {'tensor_columns': ['box', 'scores']}),
        (ROWS | {'scores': [1, 5040, 1]}, {'class_names': ['0']}),
        (
            {'dets': [1, 300, 4], 'labels': [1, 300, 91]},
            {'logits': True, 'box_units': 'normalised', 'box_order': 'cxcywh', 'multi_label': True},
        ),
    ],
)
def test_names_and_shapes_alone(init, onnx, outputs, expected):
    assert_has(init(onnx(outputs)).settings, input_size=[384, 640], **expected)


@pytest.mark.parametrize(
    ('outputs', 'inputs', 'readings'),
    [
        (
            {'out': [1, 5040, 85]},
            None,
            {
                'yolov8': {'class_names': numbered(81)},
                'yolox': {'raw_boxes': True},
                'yolox-decoded': {'raw_boxes': False, 'class_names': numbered(80)},
            },
        ),
        (
            {'out': [1, 300, 6]},
            None,
            {'end2end': {'box_units': 'pixels'}, 'rtdetr': {'box_units': 'normalised'}},
        ),
        (
            {'out': [1, 15120, 6]},
            None,
            {'yolov5': {'class_names': ['0']}, 'deepstream': {'row_kind': 'before_nms'}},
        ),
        (
            {'out': [1, 56, 5040]},
            None,
            {
                'detect': {'class_names': numbered(52)},
                'obb': {'oriented': True},
                'pose': {'extra_channels': 51},
            },
        ),
        (
            maps(255),
            None,
            {
                'yolov5': {'anchors': list(load_settings('yolov5_raw').anchors)},
                'yolov7': {'class_names': numbered(80)},
                'yolov8': {'class_names': numbered(191)},
                'yolox': {'class_names': numbered(250)},
            },
        ),
        (
            maps(64, 4),
            None,
            {
                'boxes-first': {'class_names': numbered(4)},
                'classes-first': {'class_names': numbered(64)},
            },
        ),
        (
            DETR,
            SIZED,
            {
                'image-size': {'box_units': 'image_pixels', 'row_kind': 'queries'},
                'input-size': {'box_units': 'pixels', 'tensor_columns': ['class', 'box', 'score']},
            },
        ),
        (
            {'a': [1, 100, 4], 'b': [1, 100], 'c': [1, 100]},
            None,
            {
                'score-first': {'tensor_columns': ['box', 'score', 'class']},
                'class-first': {'tensor_columns': ['box', 'class', 'score']},
            },
        ),
    ],
)
def test_several_readings_are_named_and_none_is_guessed(init, onnx, outputs, inputs, readings):
    path = onnx(outputs, inputs)
    assert re.findall(r'--as (\S+)', init(path, fails=True)) == list(readings)
    for reading, expected in readings.items():
        assert_has(init(path, '--as', reading).settings, **expected)


def test_a_sigmoid_and_8_bit_scales_are_read_from_the_graph(init, onnx):
    outputs = maps(64, 3)
    sigmoids = dict.fromkeys([*outputs][1::2], 'Sigmoid')
    assert not init(onnx(outputs, makers=sigmoids)).settings.logits
    path = onnx({'out': ([1, 7, 5040], 'i1')}, makers={'out': 'QuantizeLinear'})
    scales = {'tensor_scales': [pytest.approx(0.004)], 'tensor_zero_points': [-128]}
    assert_has(init(path).settings, box_units='normalised', **scales)
    assert 'tensor_scales is not set' in init(onnx({'out': ([1, 7, 5040], 'i1')}), fails=True)


@pytest.mark.parametrize(
    'preset', ['centerpoint_autoware', 'centerpoint_mmdeploy', 'pointpillars_kitti']
)
def test_a_stock_lidar_network_gets_its_preset_and_says_so(init, onnx, preset):
    outputs = {name: list(shape) for name, shape in load_settings(preset).tensor_shapes().items()}
    written = init(onnx(outputs, {'features': [1, 32, 480, 480]}))
    assert written.settings == load_settings(preset)
    assert re.search(r'Assumed.*point_cloud_range.*lidar\.launch', written.report, re.S)


def test_the_names_of_yolov5s_export_and_the_users(init, onnx, tmp_path):
    path = onnx({'out': [1, 15120, 8]}, facts={'stride': 32, 'names': dict(enumerate(NAMES))})
    assert_has(init(path).settings, head='yolov5', class_names=NAMES)
    (tmp_path / 'data.yaml').write_text('names: [1, no, 007]')
    assert init(path, '--names', tmp_path / 'data.yaml').settings.class_names == ('1', 'no', '007')
    (tmp_path / 'two.names').write_text('a\nb\n')
    assert '3 classes, but there are 2 names' in init(path, tmp_path / 'two.names', fails=True)


@pytest.mark.parametrize(
    ('outputs', 'more', 'message'),
    [
        ({'out': [1, 1000]}, {'facts': metadata(task='classify')}, 'gives no boxes'),
        ({'out': [1, 1000]}, {}, r'out \[1000\]|out \[1, 1000\]'),
        ({'out': [1, 9, 5040]}, {'facts': metadata()}, r'has shape \[1, 9, 5040\]'),
        ({'out': [1, 21, 384, 640]}, {}, 'not one to three maps'),
        ({'candidates_header': [1, 10]}, {}, 'gives candidates'),
        ({'out': [1, 5, 99, 99]}, {'inputs': {'x': [9, 32, 4]}}, "give OpenPCDet's YAML"),
        (DETR, {'inputs': {'x': [1, 3, 'h', 'w']}}, '--set input_size'),
    ],
)
def test_other_networks_are_refused(init, onnx, outputs, more, message):
    assert re.search(message, init(onnx(outputs, **more), fails=True))


FIRST, LAST = [1, 3, 384, 640], [1, 384, 640, 3]
INT8 = 9


@pytest.mark.parametrize(
    ('image', 'output', 'facts', 'expected'),
    [
        (LAST, ([1, 7, 5040], INT8, 1 / 256, -128), older(metadata()), 'normalised'),
        (FIRST, ([1, 7, 5040],), metadata(), 'normalised'),
        (LAST, ([1, 300, 6],), metadata(end2end=True), 'normalised'),
        (FIRST, ([1, 300, 6],), metadata(end2end=True), 'pixels'),
        (LAST, ([1, 15120, 8], INT8, 1 / 256, -128), None, 'normalised'),
    ],
)
def test_tflite(init, tmp_path, image, output, facts, expected):
    path = tflite_model(tmp_path / 'model.tflite', image, [('PartitionedCall:0', *output)], facts)
    assert_has(
        init(path).settings,
        box_units=expected,
        input_size=[384, 640],
        class_names=NAMES if facts else numbered(3),
        tensor_names=['PartitionedCall:0'],
        tensor_scales=list(output[2:3]),
        tensor_zero_points=list(output[3:]),
    )


def test_tflite_without_metadata(init, tmp_path):
    path = tmp_path / 'model.tflite'
    names = [f'TFLite_Detection_PostProcess{end}' for end in ('', ':1', ':2', ':3')]
    settings = init(tflite_model(path, LAST, [(name, []) for name in names])).settings
    frame = [np.float32([[[0.25, 0.5, 0.75, 1]]]), *np.float32([[[7]], [[0.9]], [[1]]])]
    found = Postprocessor(settings)(frame, image_size=(100, 200))
    assert (found.boxes.tolist(), found.labels.tolist()) == ([[100, 25, 200, 75]], [7])

    assert '--as normalised' in init(tflite_model(path, LAST, [('y', [1, 7, 5040])]), fails=True)
    in_pixels = [('y', [1, 7, 5040], INT8, 2.6, -128)]
    assert 'no probability but 0' in init(tflite_model(path, LAST, in_pixels), fails=True)


def test_an_engine(init, tmp_path):
    path, text = tmp_path / 'model.engine', json.dumps(metadata(task='obb')).encode()
    path.write_bytes(len(text).to_bytes(4, 'little') + text + b'ftrt\xff')
    assert_has(init(path).settings, class_names=NAMES, input_size=[384, 640], oriented=True)
    path.write_bytes(b'ftrt\xff' * 99)
    assert 'give the ONNX file' in init(path, fails=True)


@pytest.mark.parametrize('suffix', ['onnx', 'tflite'])
def test_a_file_that_is_cut_short_gives_a_message(init, onnx, tmp_path, suffix):
    path = onnx({'out': [1, 7, 5040]})
    if suffix == 'tflite':
        path = tflite_model(tmp_path / 'model.tflite', LAST, [('y', [1, 7, 5040])])
    whole = path.read_bytes()
    for size in 0, 9, len(whole) // 3, len(whole) // 2:
        path.write_bytes(whole[:size])
        assert re.search('not a (whole ONNX|(whole )?TFLite) model', init(path, fails=True))
