"""Which part of a file a node, a command or Python takes."""

import pytest

from detpost_ros.core import SettingsError, load_settings
from detpost_ros.core.config import config_path, read_config
from test.config.conftest import section

VEHICLE = (
    section('backend: cpu', 'score_threshold: 0.2')
    + section('speed: 3', node='/planner')
    + section('preset: yolov8', 'score_threshold: 0.6', node='/front/camera_node')
    + section('preset: pointpillars_kitti', node='lidar_node')
)


def test_each_node_takes_its_own_section_over_the_common_one(save):
    path = save(VEHICLE)
    camera = {'backend': 'cpu', 'score_threshold': '0.6', 'preset': 'yolov8'}
    lidar = {'backend': 'cpu', 'score_threshold': '0.2', 'preset': 'pointpillars_kitti'}
    assert read_config(path, '/front/camera_node') == camera
    assert read_config(path, '/roof/lidar_node') == lidar
    assert read_config(f'{path}:/front/camera_node', '/rear/camera_node') == camera


def test_a_command_must_choose_among_several_nodes(save):
    path = save(VEHICLE)
    with pytest.raises(SettingsError, match='/front/camera_node, /lidar_node; choose one'):
        load_settings(path)
    assert load_settings(f'{path}:lidar_node').sensor == 'lidar'
    assert config_path(f'{path}:lidar_node') == path


@pytest.mark.parametrize('common', ['', section('preset: yolov8')])
@pytest.mark.parametrize('other', ['camera_nod', '/rear/camera_node'])
def test_settings_for_another_node_are_refused(common, other, save):
    path = save(common + section('score_threshold: 0.6', node=other))
    with pytest.raises(SettingsError, match=f'{other}, but none for /front/camera_node'):
        read_config(path, '/front/camera_node')


def test_another_programs_file_gives_a_node_nothing(save):
    assert read_config(save(section('speed: 3', node='planner')), '/lidar_node') == {}


def test_a_plain_name_yields_to_the_full_one(save):
    plain = section('keep_top_k: 1', node='lidar_node')
    path = save(plain + section('nms_top_k: 2', node='/roof/lidar_node'))
    assert read_config(path, '/roof/lidar_node') == {'nms_top_k': '2'}


def test_a_common_section_may_not_undo_a_nodes_own(save):
    path = save(section('keep_top_k: 1', node='lidar_node') + section('keep_top_k: 2'))
    with pytest.raises(SettingsError, match=r'line 6: .* line 3; put the /\*\* section first'):
        read_config(path, '/lidar_node')
