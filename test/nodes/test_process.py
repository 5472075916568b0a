"""Starting and ending: config files, refusals, a failing GPU and a read-only home."""

import shutil
import sys

import pytest
import yaml
from sensor_msgs.msg import PointCloud2

from detpost_ros.core import SettingsError, load_settings
from detpost_ros.core.config import settings_from
from detpost_ros.core.jit.code_cache import cache_folder
from detpost_ros.messages.cloud import tensor_cloud
from detpost_ros.nodes.sources import gather, split_parameter_files, values_for
from test.messages.builders import header
from test.nodes.failing_cuda import POISON
from test.nodes.frames import SMALL_RANGE, connect, contents, kitti_frame
from test.nodes.harness import ROOT, Peer, Process, node_command

FAILING_CUDA = {'program': ['-m', 'test.nodes.failing_cuda'], 'point_cloud_range': SMALL_RANGE}

# rcl's own parser refuses the mixed lists, and would read 007 as a number.
AS_TYPED = f"""\ufeff# Saved on Windows
lidar_node:
  ros__parameters:
    preset: pointpillars_kitti
    use_sim_time: true
    class_names: [007, piéton âgé, no]
    point_cloud_range: {[0, *SMALL_RANGE[1:]]}
    score_threshold: 1e-3
    nms_threshold: 1
    distance_bins: [50]
    distance_score_thresholds: [0.2, 1]
    class_score_threshold:
      piéton âgé: 0.5
other_node:
  ros__parameters:
    score_threshold: 0.9
""".replace('\n', '\r\n')


def written(path, node, **values):
    path.write_text(yaml.safe_dump({node: {'ros__parameters': values}}, allow_unicode=True))
    return str(path)


def test_a_file_means_to_the_node_what_it_means_to_python_and_so_does_its_dump(tmp_path):
    path = tmp_path / 'as typed.yaml'
    path.write_bytes(AS_TYPED.encode())
    expected = load_settings(f'{path}:lidar_node', backend='cpu')
    with Peer('lidar').start('--params-file', path).watch() as peer:
        assert contents(connect(peer, kitti_frame(0.9))).class_ids == ['007']
        dump = peer.get()
    assert dump['use_sim_time'] is True
    assert {name: dump[name] for name in expected.flat()} == expected.flat()
    node = f'{peer.namespace}/lidar_node'
    saved = written(tmp_path / 'dump.yaml', node, **dump)
    assert settings_from(values_for('lidar', gather(node, [saved], {}), print)) == expected


def test_config_comes_first_then_files_in_order_then_the_command_line(tmp_path):
    first = written(tmp_path / 'a.yaml', '/**', config='yolox', keep_top_k=1, nms_top_k=1)
    second = written(tmp_path / 'b.yaml', '/front/*', keep_top_k=2, nms_eta=0.5)
    argv = ['node', '--ros-args', '--params-file', first, '-r', 'a:=b', '--params-file', second]
    rest, files = split_parameter_files(argv)
    assert rest == ['node', '--ros-args', '-r', 'a:=b']
    settings = settings_from(
        values_for('camera', gather('/front/camera_node', files, {'nms_eta': 0.9}), print)
    )
    assert settings == load_settings('yolox', nms_top_k=1, keep_top_k=2, nms_eta=0.9)


def test_a_file_for_another_node_is_refused_either_way(tmp_path):
    file = written(tmp_path / 'a.yaml', 'lidar_nod', score_threshold=0.5)
    for files, overrides in ([file], {}), ([], {'config': file}):
        with pytest.raises(SettingsError, match=r'lidar_nod\b'):
            gather('/lidar/lidar_node', files, overrides)


@pytest.mark.parametrize(
    ('parameters', 'cause'),
    [
        ({'config': 'yolov8'}, 'it needs camera_node'),
        ({'score_treshold': 0.5}, "did you mean 'score_threshold'"),
        ({'distance_bins': '[1, 2.5]'}, 'distance_bins:=[1, 2.5]'),  # refused by ROS itself
    ],
)
def test_a_node_that_cannot_start_says_why(parameters, cause):
    process = Process(node_command('lidar', **parameters))
    assert process.exit_status() == 1
    assert cause in process.log and 'Traceback' not in process.log


def poisoned():
    frame = kitti_frame(0.9)
    frame['dir_cls_preds'][0, 0, 0, 0] = POISON
    return frame


def test_cuda_ends_the_node_when_it_fails():
    with Peer('lidar').start(backend='cuda', **FAILING_CUDA).watch() as peer:
        connect(peer, kitti_frame())
        peer.publishers['tensors'].publish(tensor_cloud(poisoned(), header()))
        assert peer.process.exit_status() == 1
        assert 'fell off the bus' in peer.process.log


def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / 'home').touch()  # nothing can be made under a file, not even by root
    environment = {
        'HOME': str(tmp_path / 'home'),
        'NUMBA_CACHE_DIR': str(cache_folder().parents[1]),  # only to spare the compilation
    }
    with Peer('lidar').start(environment=environment, point_cloud_range=SMALL_RANGE) as peer:
        assert len(connect(peer.watch(), kitti_frame(0.9)).detections) == 1


def test_after_detpost_compile_a_node_compiles_nothing(tmp_path):
    shutil.copytree(
        ROOT / 'detpost_ros', tmp_path / 'image/detpost_ros', ignore=lambda *_: ['__pycache__']
    )
    shutil.copytree(ROOT / 'config', tmp_path / 'image/config')
    program = f'import sys; sys.path.insert(0, "{tmp_path}/image")\n'
    program += 'from detpost_ros.%s import main; sys.exit(main())'
    at_install = {'NUMBA_CACHE_DIR': '', 'XDG_CACHE_HOME': str(cache_folder().parents[1])}
    build = Process(
        [sys.executable, '-c', program % 'cli', 'compile', 'pointpillars_kitti'], at_install
    )
    assert build.exit_status() == 0 and f'{tmp_path}/image' in build.log

    with Peer('lidar').watch() as peer:
        command = node_command(
            'lidar', '-r', f'__ns:={peer.namespace}', program=['-c', program % 'nodes.lidar']
        )
        peer.process = Process(command, {'NUMBA_CACHE_DIR': str(tmp_path / 'cache')})
        others = [peer.listen(topic, PointCloud2) for topic in ('candidates', 'boxes')]
        connect(peer, kitti_frame(0.9, rows=62, columns=54), also=lambda: all(others))
    assert {path.suffix for path in tmp_path.glob('cache/*/*/*')} == {'.lock'}
