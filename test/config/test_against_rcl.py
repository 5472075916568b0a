"""Our reader and writer beside ROS's own parser."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from detpost_ros.core import load_settings
from detpost_ros.core.config import config_path, dump_config, presets, read_config, settings_from
from detpost_ros.demo.loopback import loopback_environment
from test.config.conftest import section
from test.config.test_file_forms import SAME

NODE = '/roof/lidar_node'


@pytest.fixture
def through_rcl(tmp_path):
    def read(contents):
        paths = [tmp_path / f'{index}.yaml' for index in range(len(contents))]
        for path, content in zip(paths, contents):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        command = [sys.executable, Path(__file__).with_name('rcl_reader.py'), *paths]
        output = subprocess.check_output(command, env=loopback_environment(), timeout=120)
        return zip(paths, json.loads(output), strict=True)

    return read


def test_rcl_reads_presets_and_file_forms_as_we_do(through_rcl):
    # rcl refuses or mistypes these, or sees no section for this node.
    ours_alone = {'no section', 'integers for doubles', 'unquoted digits', 'node name'}
    ours_alone |= {'full node name', 'ros2 param dump', 'an empty last document'}
    forms = [content for form, content in SAME.items() if form not in ours_alone]
    forms += [config_path(name).read_bytes() for name in presets()]
    forms += [SAME['ros2 param dump'].replace('/lidar/lidar_node', NODE)]
    for path, values in through_rcl(forms):
        assert settings_from(values) == load_settings(path)


def test_rcl_loads_what_we_write(through_rcl):
    names = ['1e3', 'n', 'a: "b" #\\ ü 🚲']
    awkward = load_settings(
        'pointpillars_kitti',
        class_names=names,
        class_score_threshold=dict.fromkeys(names, 1e-7),
        distance_bins=[1, 1.1],
        class_distance_score_thresholds={'n': [1, -1, 0.5]},
    )
    written = [awkward, *map(load_settings, presets())]
    for settings, (_, values) in zip(written, through_rcl([*map(dump_config, written)])):
        assert settings_from(values) == settings
        flat = settings.flat()
        assert all(repr(value) == repr(flat[name]) for name, value in values.items())


def test_sections_match_a_node_as_in_rcl(through_rcl):
    patterns = ['/**', '"**"', '/*', '/*/*', '/roof/*', '/roof/**', '/**/lidar_node', NODE]
    patterns += ['roof/lidar_node', '/*/lidar_node', '/*/*/lidar_node', '/**/roof/lidar_node']
    patterns += ['/roof', '/rear/lidar_node', '/roof/lidar', '/**/camera_node', '/roof/**/*']
    marks = [section(f'mark{index}: x', node=node) for index, node in enumerate(patterns)]
    nested = 'roof:\n  lidar_node:\n    ros__parameters:\n      nested: x\n'
    later_wins = section('head: first') + section('head: second', node=NODE)
    ((path, values),) = through_rcl([''.join(marks) + nested + later_wins])
    assert 5 < len(values) < len(patterns)
    assert read_config(path, NODE) == values
