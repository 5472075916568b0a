"""Files as people type and save them give the clean file's settings, or name the cause."""

import pytest

from detpost_ros.core import SettingsError, load_settings
from detpost_ros.core.config import read_config
from detpost_ros.core.limits import MAX_CLASSES, MAX_CONFIG_BYTES
from test.config.conftest import section

PRESET = 'preset: pointpillars_kitti'
LINES = [
    PRESET,
    'class_names: [Car, piéton adulte, "007"]',
    'score_threshold: 0.001',
    'nms_threshold: 1.0',
    'keep_top_k: 100',
    'multi_label: true',
    'distance_bins: [30.0, 50.5]',
    'class_score_threshold.piéton adulte: 0.5',
    'class_score_threshold.007: 0.25',
]
CLEAN = section(*LINES)
NESTED = ['class_score_threshold:', '  piéton adulte: 0.5', '  007: 0.25']
DUMPED = """\
/lidar/lidar_node:
  ros__parameters:
    class_distance_score_thresholds:
      '007': []
      Car: null
    class_names:
    - Car
    - "pi\\xE9ton adulte"
    - '007'
    class_score_threshold:
      '007': 0.25
      Car: -1.0
      "pi\\xE9ton adulte": 0.5
    distance_bins:
    - 30.0
    - 50.5
    keep_top_k: 100
    multi_label: true
    nms_threshold: 1.0
    preset: pointpillars_kitti
    qos_overrides:
      /parameter_events:
        publisher:
          depth: 1000
    score_threshold: 0.001
    start_type_description_service: true
    use_sim_time: false
"""

SAME = {
    'clean': CLEAN,
    'nested keys': section(*LINES[:-2], *NESTED),
    'a group in two parts': section(*LINES[:-2], *NESTED[:2], NESTED[0], NESTED[2]),
    'a section in two parts': section(*LINES[:4]) + section(*LINES[4:]),
    'two documents': section(*LINES[:4]) + '---\n' + section(*LINES[4:]),
    'an empty last document': CLEAN + '---\n',
    'a line twice': section(*LINES, LINES[2]),
    'node name': section(*LINES, node='lidar_node'),
    'full node name': section(*LINES, node='/front/lidar_node'),
    'beside another program': section('keep_right: true', node='planner') + CLEAN,
    'no section': '\n'.join(LINES),
    'config for preset': CLEAN.replace('preset:', 'config:'),
    'integers for doubles': CLEAN.replace('1.0', '1').replace('30.0', '30'),
    'a double for an integer': CLEAN.replace('100', '100.0'),
    'exponents': CLEAN.replace('0.001', '1e-3').replace('100', '1E2'),
    'no leading zero': CLEAN.replace('0.25', '.25'),
    'quoted number': CLEAN.replace('0.001', '"0.001"'),
    'unquoted digits': CLEAN.replace('"007"', '007'),
    'Python truth': CLEAN.replace('true', 'True'),
    'yes': CLEAN.replace('true', 'yes'),
    'trailing comma': CLEAN.replace('50.5]', '50.5,]'),
    'CRLF': CLEAN.replace('\n', '\r\n'),
    'byte-order mark': CLEAN.encode('utf-8-sig'),
    'PowerShell': CLEAN.replace('\n', '\r\n').encode('utf-16'),
    'ros2 param dump': DUMPED,
}


@pytest.mark.parametrize('form', SAME)
def test_each_form_gives_the_same_settings(form, save):
    assert load_settings(save(SAME[form])) == load_settings(
        'pointpillars_kitti',
        class_names=['Car', 'piéton adulte', '007'],
        score_threshold=0.001,
        nms_threshold=1.0,
        keep_top_k=100,
        multi_label=True,
        distance_bins=[30.0, 50.5],
        class_score_threshold={'piéton adulte': 0.5, '007': 0.25},
    )


def test_names_that_yaml_would_type_stay_names(save):
    names = ['no', 'null', '1e3', '0x1F', '1.50', '2020-01-01', 'v1.2', 'mug_file']
    lines = [f'class_score_threshold.{name}: 0.5' for name in names]
    path = save(section('preset: yolov8', f'class_names: [{", ".join(names)}]', *lines))
    settings = load_settings(path)
    assert list(settings.class_names) == names
    assert settings.class_score_threshold == dict.fromkeys(names, 0.5)


REFUSED_LINES = {
    'score_treshold: 0.3': "did you mean 'score_threshold'",
    'score_threshold.Car: 0.3': "did you mean 'class_score_threshold'",
    'class_score_threshold.Pedestrain: 0.3': "did you mean 'Pedestrian'",
    'class_score_threshold.car: -1': "did you mean 'Car'",
    'class_score_threshold: 0.3': r'as class_score_threshold\.CLASS',
    'score_threshold: 0,3': "must be a number; got '0,3'",
    'score_threshold: 30': 'from 0 to 1',
    'score_threshold: .nan': 'must be a number',
    'score_threshold: null': 'must be a number',
    'score_threshold:': 'line 4: score_threshold has no value',
    'score_threshold:0.3': "could not find expected ':'.* line 4",
    'keep_top_k: 2.5': 'a whole number',
    'keep_top_k: 010': 'octal',
    'distance_bins: 30': 'square brackets',
    'distance_bins: [30, 50': 'flow sequence from line 4',
    'anchor_sizes: [[3.9, 1.6, 1.56]]': 'line 4: .* only flat lists',
    'class_names: [a, "", c]': '1 to 255 characters',
    'class_names: [a, "b\\0", c]': 'control characters',
    'backend: gpu': 'one of auto, cuda, cpu',
    'nms_eta: *other': 'line 4: nms_eta is an alias',
    'preset: yolov8': 'line 4: preset has another value on line 3',
}
REFUSED = {
    **{line: (section(PRESET, line), cause) for line, cause in REFUSED_LINES.items()},
    'empty': ('# nothing\n', 'holds no parameters'),
    'not a mapping': ('preset=yolov8', 'line 1: expected `name: value`'),
    'one underscore': (CLEAN.replace('__', '_'), 'line 3: .* two underscores'),
    'no marker': ('/**:\n  preset: yolov8\n', 'line 2: .* `ros__parameters:`'),
    'dedented': (CLEAN + '  nms_eta: 0.9\n', 'line 12: nms_eta is not indented under'),
    'tabs': (CLEAN.replace('    ', '\t\t'), 'line 3: .* tabs'),
    'no-break space': (CLEAN.replace(': 100', ':\xa0100'), 'line 7; .* no-break spaces'),
    'Windows-1252': (CLEAN.encode('cp1252'), 'save the file as UTF-8'),
    'no model': (section('score_threshold: 0.3'), 'name no model'),
    'misspelt preset key': (section('presets: yolov8'), "did you mean 'preset'"),
    'misspelt preset': (section('preset: yolo8'), "did you mean 'yolov8'"),
    'too deep': ('{a: ' * 5000, 'nested more than'),
    'too large': (b'#' * (MAX_CONFIG_BYTES + 1), 'the limit for a config file'),
    'too long a list': (section(PRESET, f'distance_bins: {[1] * 20000}'), 'limit for a list'),
}


@pytest.mark.parametrize('form', REFUSED)
def test_a_wrong_or_ambiguous_file_is_refused_with_the_cause(form, save):
    content, cause = REFUSED[form]
    with pytest.raises(SettingsError, match=cause):
        load_settings(save(content))


def test_a_missing_file_suggests_a_preset():
    with pytest.raises(SettingsError, match="neither a file nor a preset; did you mean 'yolov8'"):
        load_settings('yolov8.yaml')


def test_a_relative_path_starts_at_the_file(save, tmp_path):
    values = read_config(save(section('anchors_file: tables/anchors.npy')))
    assert values == {'anchors_file': str(tmp_path.resolve() / 'tables/anchors.npy')}


def test_the_most_classes_can_each_have_a_threshold(save):
    names = [f'c{index}' for index in range(MAX_CLASSES)]
    lines = [f'class_score_threshold.{name}: 0.5' for name in names]
    settings = load_settings(save(section('preset: yolov8', f'class_names: {names}', *lines)))
    assert settings.class_score_threshold == dict.fromkeys(names, 0.5)
