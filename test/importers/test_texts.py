"""Darknet's, OpenPCDet's, Autoware's and Ultralytics' text files, however they are saved."""

import codecs
import re

import numpy as np
import pytest
import yaml

from detpost_ros.cli import main
from detpost_ros.core import Postprocessor, SettingsError, load_settings
from detpost_ros.core.synthetic import blank_frame

from . import files
from .conftest import assert_has


def as_yaml(facts):
    return yaml.safe_dump(facts, allow_unicode=True, sort_keys=False)


# The first files of each are given to the command.
MODELS = {
    'darknet': (2, {'model.cfg': files.DARKNET, 'model.names': '\n'.join(files.NAMES) + '\n'}),
    'openpcdet': (
        1,
        {'cfgs/models/model.yaml': files.SINGLE_HEAD, 'cfgs/sets/street.yaml': files.DATA_SET},
    ),
    'autoware': (2, {'model.yaml': files.AUTOWARE_MODEL, 'node.yaml': files.AUTOWARE_NODE}),
    'ultralytics': (1, {'best_ncnn_model/metadata.yaml': as_yaml(files.metadata(args={}))}),
}
FORMS = {
    'byte-order mark': lambda text: codecs.BOM_UTF8 + text.encode(),
    'CRLF': lambda text: text.replace('\n', '\r\n').encode(),
    'CR': lambda text: text.replace('\n', '\r').encode(),
    'UTF-16': lambda text: text.replace('\n', '\r\n').encode('utf-16'),
    'UTF-16, big-endian': lambda text: codecs.BOM_UTF16_BE + text.encode('utf-16-be'),
    'trailing blanks': lambda text: text.replace('\n', ' \t\n').encode() + b'\n\n',
    'no last newline': lambda text: text.rstrip().encode(),
    'comments': lambda text: ('# first\n' + text.replace('\n', '\n# a: b\n\n')).encode(),
}


@pytest.fixture
def save(tmp_path):
    """Write a model's files, each with a change of its text, and return those to give."""

    def write(model, *change, encode=str.encode):
        given, texts = MODELS[model]
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(encode(text.replace(*change) if change else text))
        return [tmp_path / name for name in texts][:given]

    return write


@pytest.mark.parametrize('form', FORMS)
@pytest.mark.parametrize('model', MODELS)
def test_any_way_of_saving_gives_the_same_config(init, save, model, form):
    assert init(*save(model, encode=FORMS[form])).text == init(*save(model)).text


@pytest.mark.parametrize('model', MODELS)
def test_a_damaged_file_gives_a_message_or_a_config(save, model, tmp_path, capsys):
    paths, random, statuses = save(model), np.random.default_rng(0), set()
    clean = paths[0].read_bytes()
    pieces = [b'', *(bytes([byte]) for byte in b'\t\n :,-[]{}=#.0e\xff')]
    for start in random.integers(len(clean), size=60):
        piece, width = pieces[random.integers(len(pieces))], random.choice([1, 1, 12])
        paths[0].write_bytes(clean[:start] + piece + clean[start + width :])
        statuses.add(main(['init', *map(str, paths), '-o', str(tmp_path / 'c.yaml'), '--force']))
        if (tmp_path / 'c.yaml').exists():
            load_settings(tmp_path / 'c.yaml')
    assert statuses == {0, 1}


@pytest.mark.parametrize('form', ['CRLF', 'UTF-16', 'byte-order mark'])
@pytest.mark.parametrize('model', MODELS)
def test_a_models_file_as_a_config_points_to_init(save, model, form):
    for path in save(model, encode=FORMS[form]):
        with pytest.raises(SettingsError, match=f'detpost init {path}'):
            load_settings(path)


def test_darknet(init, save):
    assert_has(
        init(*save('darknet')).settings,
        class_names=files.NAMES,
        input_size=[256, 416],
        strides=[32, 16],
        anchors=[81, 82, 135, 169, 10, 14, 23, 27, 37, 58],
        anchors_per_level=[2, 3],
        scale_x_y=[1.05, 1.1],
        encoding='darknet',
        resize='stretch',
    )
    assert init(save('darknet')[0]).settings.class_names == ('0', '1', '2')


def test_darknets_new_coords(init, save):
    paths = save('darknet', 'linear\n\n[yolo]', 'logistic\n[yolo]\nnew_coords=1 ; as in v7')
    post = Postprocessor(init(*paths).settings)
    coarse, fine = blank_frame(post.settings)[0]
    coarse[0, 8:16, 2, 3] = 0.5, 0.5, 0.25, 0.5, 1, 0, 0, 0.9  # the anchor of 135 x 169
    found = post([coarse, fine + 0.001])
    np.testing.assert_allclose(found.boxes, [[112 - 135 / 8, 0, 112 + 135 / 8, 80 + 169 / 2]])


def test_openpcdets_single_head_takes_its_voxels_from_its_base(init, save):
    assert_has(
        init(*save('openpcdet')).settings,
        head='openpcdet',
        class_names=['Car', 'no'],
        point_cloud_range=[0, -8, -3, 12.8, 8, 1],
        voxel_size=[0.2, 0.2, 4],
        output_stride=4,
        anchor_sizes=[4, 1.6, 1.5, 1, 0.5, 2],
        anchor_bottoms=[-1.7, -0.5],
        align_center=True,
        dir_offset=0.5,
        score_threshold=0.2,
        nms_threshold=0.05,
        nms_top_k=900,
        keep_top_k=70,
    )


def test_a_base_may_lie_beside_the_file(init, save, tmp_path):
    (path,) = save('openpcdet', 'cfgs/sets/', r'elsewhere\sets' + '\\')
    assert 'put street.yaml beside it' in init(path, fails=True)
    (tmp_path / 'cfgs/sets/street.yaml').rename(path.parent / 'street.yaml')
    assert init(path).settings.voxel_size == (0.2, 0.2, 4)


def test_openpcdets_other_heads(init, save):
    settings = init(*save('openpcdet', files.SINGLE_HEAD, files.MULTI_HEAD)).settings
    assert list(settings.tensor_shapes().values()) == [(1, 640, 1), (1, 640, 1), (1, 1280, 7)]
    settings = init(*save('openpcdet', files.SINGLE_HEAD, files.CENTRE_HEAD)).settings
    assert_has(settings, convention='openpcdet', class_names=['no', 'Car'], classes_per_task=[1, 1])
    assert_has(settings, score_threshold=0.3, nms_top_k=500, center_range=[0, -9, -5, 14, 9, 5])
    assert settings.class_nms_threshold == {'Car': 0.7, 'no': 0.4}
    assert len(settings.tensor_names) == 10


def test_autoware(init, save):
    model, node = save('autoware')
    settings = init(node, model).settings
    assert_has(settings, class_names=['CAR', 'PEDESTRIAN'], nms_threshold=0.15, distance_bins=[20])
    assert (settings.nms_distance, settings.class_nms_group) == (0.7, {'PEDESTRIAN': 1})
    assert settings.tensor_shapes()['heatmap'] == (1, 2, 128, 128)
    assert settings.class_yaw_norm_threshold == {'CAR': 0.25, 'PEDESTRIAN': 0}
    np.testing.assert_allclose(settings.thresholds_by_distance(), [[0.5, 0.3], [0.4, 0.2]])
    assert re.search('Assumed.*nms_threshold', init(model).report, re.S)
    assert 'ml_package' in init(node, fails=True)


@pytest.mark.parametrize(
    ('lines', 'expected'),
    [
        (
            'score_thresholds: {upper_bounds: [9.0, 30.0], thresholds: [0.5, 0.3, 0.4, 0.2]}',
            [[0.5, 0.3], [0.4, 0.2], [1, 1]],
        ),
        (
            'score_thresholds: {upper_bounds: [99.0], thresholds: {CAR: [0.2], PEDESTRIAN: [0.2]}}',
            [[0.2, 0.2]],
        ),
        ('score_thresholds: [0.6, 0.1]', [[0.6, 0.1]]),
        ('score_threshold: 0.45', [[0.45, 0.45]]),
    ],
)
def test_autowares_earlier_thresholds(init, save, lines, expected):
    present = files.AUTOWARE_MODEL[files.AUTOWARE_MODEL.index('detection_score') :]
    settings = init(*save('autoware', present, lines)).settings
    np.testing.assert_allclose(settings.thresholds_by_distance(), expected)


@pytest.mark.parametrize(
    ('place', 'facts', 'expected'),
    [
        ('a_rknn_model', {'args': {'quantize': 8}}, {'box_units': 'normalised'}),
        ('a_rknn_model', {'args': {'quantize': 16}}, {'box_units': 'pixels'}),
        ('a', {'args': {'name': 'rk3588', 'quantize': 8}}, {'box_units': 'normalised'}),
        ('a_openvino_model', {'description': 'YOLOv8n-p2 model'}, {'strides': [4, 8, 16, 32]}),
        ('a', {}, {'box_units': 'pixels'}),
        ('a', {'hailo_arch': 'hailo8', 'nms': False}, {'head': 'yolov8_raw', 'logits': True}),
    ],
)
def test_a_folder_with_metadata(init, tmp_path, place, facts, expected):
    (tmp_path / place).mkdir()
    (tmp_path / place / 'metadata.yaml').write_text(as_yaml(files.metadata(**facts)), 'utf-8')
    settings = init(tmp_path / place).settings
    assert_has(settings, class_names=files.NAMES, input_size=[384, 640], **expected)


def test_metadata_that_does_not_show_its_format_asks_for_the_units(init, tmp_path):
    path = tmp_path / 'metadata.yaml'
    path.write_text(as_yaml(files.older(files.metadata())), 'utf-8')
    assert re.findall(r'--as (\S+)', init(path, fails=True)) == ['pixels', 'normalised']
    assert init(path, '--as', 'normalised').text == init(path, '--set', 'box_units=normalised').text
    (tmp_path / 'best.tflite').touch()
    assert init(path).settings.box_units == 'normalised'


@pytest.mark.parametrize(
    ('model', 'change', 'message'),
    [
        ('darknet', ('1.05', '1,05'), 'line 15 has scale_x_y=1,05.*decimals take a point'),
        ('darknet', ('mask = 3,4', 'mask = 3,5'), 'each of its mask'),
        ('darknet', ('[yolo]', '[region]'), r'not \[region\]'),
        ('darknet', ('width=416', ''), 'lacks width'),
        ('darknet', ('classes=3\nscale_x_y = 1.1', 'classes=80'), 'differ in classes: 3, 80'),
        ('openpcdet', ('    DENSE', '    ROI_HEAD: {}\n    DENSE'), 'only single-stage'),
        ('openpcdet', ('AnchorHeadSingle', 'TransFusionHead'), 'its head is TransFusionHead'),
        ('openpcdet', ('[0.0, 1.57]', '[0]'), 'differ in anchor_rotations'),
        ('openpcdet', ('        SCORE_THRESH: 0.2\n', ''), 'has no SCORE_THRESH'),
        ('openpcdet', ('    DENSE', '\tDENSE'), 'indented with tabs'),
        ('autoware', ('false', 'true'), 'has_variance'),
        ('autoware', ('[0.25, 0.0]', '[0.25]'), 'a value for each of 2 classes'),
        ('ultralytics', ('  1:', '  4:'), 'none for the label 1'),
    ],
)
def test_what_cannot_be_read_is_named(init, save, model, change, message):
    assert re.search(message, init(*save(model, *change), fails=True))


def test_names_in_another_encoding_are_refused(init, save):
    paths = save('darknet', encode=lambda text: text.encode('cp1252'))
    assert 'save the file as UTF-8' in init(*paths, fails=True)
    assert init(paths[0]).settings.strides == (32, 16)
