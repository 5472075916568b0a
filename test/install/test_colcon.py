"""Installation as a ROS package."""

import os
import shutil
import sys

import pytest

from test.install.conftest import ROOT, run

pytestmark = pytest.mark.installation


def test_the_nodes_run_from_a_colcon_build(source, tmp_path):
    run(sys.executable, '-m', 'colcon', 'build', cwd=tmp_path)
    shutil.rmtree(source)
    prefix = tmp_path / 'install/detpost_ros'

    def sourced(command):
        script = f'source install/setup.bash && {command}'
        return run('bash', '-c', script, cwd=tmp_path)

    assert (prefix / 'share/ament_index/resource_index/packages/detpost_ros').is_file()
    for folder, pattern in ('config', '*.yaml'), ('launch', '*.*'):
        shipped = [path.name for path in (ROOT / folder).glob(pattern)]
        assert sorted(os.listdir(prefix / 'share/detpost_ros' / folder)) == sorted(shipped)
    assert len(list(prefix.rglob('*.cu'))) == len(list(ROOT.glob('detpost_ros/**/*.cu'))) > 0
    for name in 'camera_node', 'demo_publisher', 'detpost', 'lidar_node':
        assert sourced(f'command -v {name}').strip() == str(prefix / 'lib/detpost_ros' / name)

    where = sourced(f'{sys.executable} -c "import detpost_ros; print(detpost_ros.__file__)"')
    assert where.startswith(str(prefix))
    report = sourced('detpost demo --frames 2')
    assert 'Cyclist' in report
    assert 'person' in report
