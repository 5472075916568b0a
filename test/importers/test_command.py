"""What `detpost init` does whatever the model."""

import pickle
from pathlib import Path

import pytest

from detpost_ros.cli import main
from detpost_ros.core import SettingsError, load_settings

from .files import DARKNET


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def model(tmp_path):
    (tmp_path / 'model.cfg').write_text(DARKNET, 'utf-8')
    return tmp_path / 'model.cfg'


def test_checkpoints_and_programs_are_never_run(init, tmp_path):
    ran = tmp_path / 'ran'
    (tmp_path / 'my best.pt').write_bytes(pickle.dumps(Touches(ran)))
    (tmp_path / 'config.py').write_text(f'open({str(ran)!r}, "w")')
    assert f"yolo export model='{tmp_path}/my best.pt'" in init(tmp_path / 'my best.pt', fails=True)
    assert 'tools/deploy.py' in init(tmp_path / 'config.py', fails=True)
    assert not ran.exists()


@pytest.mark.parametrize('suffix', ['onnx', 'tflite', 'engine', 'pt'])
def test_a_network_as_a_config_points_to_init(tmp_path, suffix):
    (tmp_path / f'model.{suffix}').write_bytes(bytes(range(256)))
    with pytest.raises(SettingsError, match='detpost init'):
        load_settings(tmp_path / f'model.{suffix}')


def test_a_config_may_have_any_suffix(tmp_path):
    (tmp_path / 'mine.cfg').write_text('preset: yolov8')
    assert load_settings(tmp_path / 'mine.cfg') == load_settings('yolov8')


def test_nothing_is_replaced_without_force_and_no_input_with_it(model, tmp_path):
    output = tmp_path / 'config.yaml'
    output.write_text('mine')
    assert main(['init', str(model), '-o', str(output)]) == 1 and output.read_text() == 'mine'
    assert main(['init', str(model), '-o', str(model), '--force']) == 1
    assert main(['init', str(model), '-o', str(output), '--force']) == 0
    assert load_settings(output).strides == (32, 16) and model.read_text('utf-8') == DARKNET


def test_settings_can_be_given_and_are_then_not_assumed(init, model):
    assert 'tensor_names' in init(model).report.partition('Assumed')[2]
    written = init(model, '--set', 'tensor_names=[no, 1]', '--set', 'class_score_threshold.2:=0.6')
    assert written.settings.tensor_names == ('no', '1')
    assert written.settings.class_score_threshold == {'2': 0.6}
    assert 'tensor_names' not in written.report.partition('Assumed')[2]


def test_wrong_arguments(init, model, tmp_path):
    assert 'is not a file' in init(tmp_path / 'absent.onnx', fails=True)
    assert "one model's file" in init(model, model, fails=True)
    assert '--as yolox is no reading' in init(model, '--as', 'yolox', fails=True)
    assert "did you mean 'resize'" in init(model, '--set', 'resise=stretch', fails=True)
    assert 'follows from the file' in init(model, '--set', 'preset=yolov8', fails=True)
    (tmp_path / 'other.yaml').write_text('a: b')
    assert 'it is not ONNX' in init(tmp_path / 'other.yaml', fails=True)
