"""What `tune` writes, and what it leaves of the user's own file."""

import os
from pathlib import Path

import numpy as np
import pytest
import yaml

from detpost_ros.core import load_settings
from detpost_ros.offline.configs import Config
from detpost_ros.offline.tuning.parameter_text import ParameterText
from detpost_ros.offline.tuning.tuned_file import TunedFile

from .label_files import save_files
from .support import fails, result_of, scene_bag, street, succeeds

VEHICLE = """\
# Véhicule 7: do not lose this.
/**:
  ros__parameters:
    use_sim_time: true
    class_score_threshold.Cyclist: 0.9
planner:
  ros__parameters:
    wheel_base: 2.70  # measured
roof:
  lidar_node:
    ros__parameters:
      preset: pointpillars_tao
      class_names: [Car, Pedestrian, Cyclist]
      score_threshold: 0.3  # a guess
      class_nms_threshold:
        Car: 0.02  # nested
      distance_score_thresholds:
      - 0.2  # everywhere

# The rear one is older.
/rear/lidar_node:
  ros__parameters: {preset: pointpillars_tao, score_threshold: 0.45}
"""
ROOF = 'v.yaml:/roof/lidar_node'
TUNE = 'tune', 'bag', '--truth', '/truth', '--config'


@pytest.fixture(autouse=True)
def bag():
    scene_bag(Path('bag'), street(3))


@pytest.mark.parametrize(
    'encoding, newline', [('utf-8', '\n'), ('utf-8-sig', '\r\n'), ('utf-16', '\r\n')]
)
def test_tuning_in_place_keeps_all_else(encoding, newline):
    Path('real.yaml').write_bytes(VEHICLE.replace('\n', newline).encode(encoding))
    Path('real.yaml').chmod(0o640)
    Path('v.yaml').symlink_to('real.yaml')
    rear = load_settings('v.yaml:/rear/lidar_node')
    for _ in range(2):
        result = result_of(*TUNE, ROOF, '-o', 'v.yaml', '--set', 'keep_top_k=77')

    assert load_settings(ROOF).flat() == result['config'] != load_settings('lidar.yaml').flat()
    assert load_settings('v.yaml:/rear/lidar_node') == rear
    text = Path('real.yaml').read_bytes().decode(encoding)
    assert text.count('Tuned by') == 1 and text.count('\n') == text.count(newline)
    assert all(f'# {line.partition("# ")[2]}' in text for line in VEHICLE.splitlines())
    changed = [line for line in VEHICLE.splitlines() if line not in text.splitlines()]
    assert all('threshold' in line or 'Car:' in line or '- 0.2' in line for line in changed)
    assert Path('v.yaml').is_symlink() and Path('real.yaml').stat().st_mode & 0o777 == 0o640


def test_a_section_that_serves_several_nodes_is_left_to_the_others():
    Path('v.yaml').write_text(VEHICLE.replace('roof:', '"/**":').replace('# The rear', '#')[:-87])
    other = load_settings('v.yaml:/left/lidar_node')
    result = result_of(*TUNE, ROOF, '-o', 'v.yaml')
    assert load_settings(ROOF).flat() == result['config'] != other.flat()
    assert load_settings('v.yaml:/left/lidar_node') == other


def test_a_later_section_that_would_win_leaves_the_file_alone():
    text = VEHICLE + '/roof/*:\n  ros__parameters:\n    keep_top_k: 50\n'
    Path('v.yaml').write_text(text)
    said = fails(*TUNE, ROOF, '-o', 'v.yaml', '--force', '--set', 'keep_top_k=77')
    assert 'would override keep_top_k' in said and Path('v.yaml').read_text() == text


def test_a_new_file_is_whole_and_for_the_same_node():
    Path('v.yaml').write_text(VEHICLE)
    result = result_of(*TUNE, ROOF, '-o', 'new.yaml')
    ((node, section),) = yaml.safe_load(Path('new.yaml').read_text()).items()
    assert (node, section['ros__parameters']['use_sim_time']) == ('/roof/lidar_node', True)
    assert load_settings('new.yaml').flat() == result['config']
    assert 'which would be lost' in fails(*TUNE, 'new.yaml', '-o', 'v.yaml', '--force')
    assert Path('v.yaml').read_text() == VEHICLE


@pytest.mark.parametrize('output', ['model/tuned.yaml', 'model/mine.yaml', 'elsewhere/tuned.yaml'])
def test_a_relative_anchors_file_stays_relative(output):
    save_files({'model/mine.yaml': 'preset: retinanet_torchvision\nanchors_file: anchors.npy\n'})
    np.save('model/anchors.npy', np.array([[0, 0, 8, 8]] * 4, 'f4'))
    settings = load_settings('model/mine.yaml', score_threshold=0.4)
    file = TunedFile(Path(output), 'model/mine.yaml', Config(settings))
    file.write(Config(settings), {'for': 'a\ntest: 1'}, force=True)
    assert os.getcwd() not in Path(output).read_text()
    again = load_settings(output)
    assert Path(again.anchors_file).samefile('model/anchors.npy') and again.score_threshold == 0.4


@pytest.mark.parametrize('seed', range(30))
def test_an_edit_changes_just_its_values_in_any_style(seed):
    random = np.random.default_rng(seed)

    def parameters():
        names = random.choice(['a', 'b.x', 'é c', 'd', 'e#', 'f: g'], 3, replace=False).tolist()
        values = [0.5, 'te #xt', [1], [1, 2], [3, 4, 5], 'two\nlines']
        return {name: values[random.integers(len(values))] for name in names}

    document = {f'/{node}': {'ros__parameters': parameters()} for node in 'pq'}
    text = yaml.dump(
        yaml.safe_load(str(document).replace("'", '"')),  # a copy, without shared lists
        default_flow_style=[True, False, None][seed % 3],
        indent=int(random.integers(2, 6)),
        allow_unicode=True,
    )
    section, changes = str(random.choice(['/p', '/q', '/new'])), parameters()
    written = {
        name: str(value) if isinstance(value, list) else '7' for name, value in changes.items()
    }
    edited = ParameterText(text).with_values(section, written)
    own = document.setdefault(section, {'ros__parameters': {}})['ros__parameters']
    own |= {name: yaml.safe_load(value) for name, value in written.items()}
    assert yaml.safe_load(edited) == document


def test_a_config_in_json_is_tuned_in_place():
    result = result_of(*TUNE, 'lidar.yaml', '-o', 'lidar.yaml')
    assert load_settings('lidar.yaml').flat() == result['config'] != result['config_before']
    assert 'give --force' in fails(*TUNE, 'lidar.yaml', '-o', 'lidar.yaml')
    assert 'Wrote other.yaml' in succeeds(*TUNE, 'lidar.yaml', '-o', 'other.yaml')
