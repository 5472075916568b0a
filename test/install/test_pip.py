"""Installation into a bare environment, used from outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from rosbags.highlevel import AnyReader

from test.install.conftest import ROOT, run

pytestmark = pytest.mark.installation

INHERITED = ('PYTHONPATH', 'LD_LIBRARY_PATH', '_ROS_WHEELS_BOOTSTRAP_COMPLETE')
LOAD_PRESETS = """
import importlib.util
from detpost_ros.core import config
from detpost_ros.core import load_settings
assert not importlib.util.find_spec('rclpy')
print(*[name for name in config.presets() if load_settings(name).class_names])
"""


def files_under(folder):
    files = [path for path in folder.rglob('*') if path.is_file()]
    return {path.relative_to(folder) for path in files if '__pycache__' not in path.parts}


@pytest.mark.parametrize('origin', ['wheel', 'git URL'])
def test_presets_load_and_a_bag_replays(origin, source, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name not in INHERITED}

    def outside(program, *arguments):
        return run(tmp_path / 'venv/bin' / program, *arguments, cwd=tmp_path, env=environment)

    presets = {Path('config', path) for path in files_under(source / 'config')}
    package_files = files_under(source / 'detpost_ros') | presets
    run(sys.executable, '-m', 'venv', tmp_path / 'venv')
    if origin == 'wheel':
        outside('pip', 'wheel', '--no-deps', source)
        outside('pip', 'install', '--no-compile', *tmp_path.glob('*.whl'))
    else:
        outside('pip', 'install', '--no-compile', f'git+{source.as_uri()}')
    shutil.rmtree(source)

    (installed,) = tmp_path.glob('venv/lib/python*/site-packages/detpost_ros')
    assert files_under(installed) == package_files
    loaded = outside('python', '-c', LOAD_PRESETS).split()
    assert sorted(loaded) == sorted(path.stem for path in ROOT.glob('config/*.yaml'))

    outside('detpost', 'demo', '--bag', 'street', '--frames', '3')
    outside('detpost', 'replay', 'street', '--config', 'yolov8', '-o', 'found')
    with AnyReader([tmp_path / 'found']) as bag:
        arrays = [
            bag.deserialize(raw, connection.msgtype)
            for connection, _, raw in bag.messages()
            if connection.msgtype == 'vision_msgs/msg/Detection2DArray'
        ]
    assert len(arrays) == 3
    for array in arrays:
        assert 'car' in {found.results[0].hypothesis.class_id for found in array.detections}
