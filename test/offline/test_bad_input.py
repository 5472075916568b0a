"""Bad bags and options, output that exists, and runs that are interrupted."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from detpost_ros import cli
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.offline.commands import replay as replay_command

from .label_files import save_dumps, save_files, save_kitti
from .support import (
    CONFIGS,
    SECOND,
    array,
    arrays_of,
    camera_info,
    camera_tensors,
    car,
    fails,
    record,
    scene_bag,
    street,
    succeeds,
    tensors,
)

CONFIG = '--config', 'lidar.yaml'
TRUTH = '--truth', '/truth'
COMMANDS = {
    'replay': ('replay', 'bag', *CONFIG, '-o', 'out'),
    'evaluate': ('evaluate', 'bag', *CONFIG, *TRUTH, '--json', 'out'),
    'report': ('evaluate', 'bag', *CONFIG, *TRUTH, '--report', 'out'),
    'tune': ('tune', 'bag', *CONFIG, *TRUTH, '-o', 'out'),
}
each_command = pytest.mark.parametrize('command', COMMANDS.values(), ids=COMMANDS)


def restore_sigint():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def started(*words, **options):
    command = [sys.executable, '-m', 'detpost_ros.cli', *words]
    environment = os.environ | {'PYTHONPATH': str(Path(__file__).parents[2])}
    options = {'preexec_fn': restore_sigint, **options}
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


def files():
    return {str(path) for path in Path().iterdir()} - {f'{name}.yaml' for name in CONFIGS}


@each_command
@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_a_truncated_bag(command, storage):
    messages = [make(n * SECOND, []) for n in range(1, 30) for make in (tensors, array)]
    (file,) = set(record(Path('bag'), messages, storage=storage).iterdir()) - {
        Path('bag/metadata.yaml')
    }
    os.truncate(file, file.stat().st_size * 2 // 3)
    assert 'bag is truncated' in fails(*command)
    assert files() == {'bag'}


def test_a_bag_that_holds_less_than_it_lists():
    scene_bag(Path('bag'), street(0, 3))
    metadata = Path('bag/metadata.yaml')
    metadata.write_text(metadata.read_text().replace('message_count: 3', 'message_count: 5'))
    assert 'it lists 5 messages on /tensors, and holds 3' in fails(*COMMANDS['replay'])
    metadata.unlink()
    assert 'bag is not a finished bag' in fails(*COMMANDS['replay'])


@pytest.mark.parametrize(
    'words, message',
    [
        (('replay', 'nowhere', *CONFIG, '-o', 'out'), 'nowhere does not exist'),
        (('replay', 'lidar.yaml', *CONFIG, '-o', 'out'), 'lidar.yaml is not a ROS 2 bag'),
        (('replay', 'bag', './bag', *CONFIG, '-o', 'out'), 'a bag is given twice'),
        (
            (*COMMANDS['replay'], '--topic', '/tensor'),
            'no messages on /tensor; topics that fit: /tensors',
        ),
        (
            (*COMMANDS['replay'], '--topic', '/truth'),
            '/truth is a vision_msgs/msg/Detection3DArray',
        ),
        ((*COMMANDS['replay'], '--copy', '/scan'), '--copy: no bag has /scan'),
        ((*COMMANDS['replay'], '--output-topic', 'my boxes'), "'/my boxes' is not a topic name"),
        ((*COMMANDS['replay'], '--set', 'score_treshold=1'), "did you mean 'score_threshold'"),
        ((*COMMANDS['replay'], '--set', 'distance_bins=[1,'), 'is not a list'),
        (
            ('replay', 'bag', '--config', 'camera.yaml', '-o', 'out'),
            'no camera_info; give --set image_size',
        ),
        (
            ('evaluate', 'bag', *CONFIG, '--truth', '/gt'),
            'no topic /gt in bag; detection topics: /truth',
        ),
        (('evaluate', 'bag', *CONFIG, '--truth', 'gt.json'), 'gt.json does not exist'),
        (('evaluate', 'bag', '--detections', '/d', *TRUTH), 'no messages on /d in bag'),
        (('evaluate', 'bag', *TRUTH), 'give --config'),
        ((*COMMANDS['evaluate'], '--coco-results', 'found'), 'a format for 2D boxes'),
        ((*COMMANDS['evaluate'], '--report', 'out'), 'out is given for two outputs'),
    ],
)
def test_wrong_options(words, message):
    scene_bag(Path('bag'), street(0, 2))
    assert message in fails(*words)
    assert files() == {'bag'}


def test_a_bag_without_tensors_lists_its_topics():
    record(Path('bag'), [camera_info(1)])
    assert 'no tensor topic; its topics are: /camera_info (sensor_msgs' in fails(
        *COMMANDS['replay']
    )


@pytest.mark.parametrize(
    'spoil, cause',
    [
        (lambda output: output[:, :5], '[1, 5, 336]'),
        (lambda output: output * np.nan, 'NaN'),
        (None, 'not a whole sensor_msgs/msg/PointCloud2'),
    ],
)
def test_a_bad_frame_stops_the_run_unless_it_is_skipped(spoil, cause):
    output = camera_tensors([])['output0']
    raw = tensor_cloud(
        {'output0': spoil(output) if spoil else output}, Header(2, 0, ''), stacked=True
    )
    bad = '/tensors', POINT_CLOUD, 2 * SECOND, raw if spoil else raw[:-50]
    good = [tensors(second * SECOND, [], 'camera') for second in (1, 3)]
    record(Path('bag'), [camera_info(1), bad, *good])

    command = 'replay', 'bag', '--config', 'camera.yaml', '-o', 'out'
    said = fails(*command)
    assert 'bag, /tensors at 2 s: ' in said and cause in said and files() == {'bag'}
    assert 'Bad frames skipped: 1' in succeeds(*command, '--skip-bad-frames')
    assert [found.header.sec for found in arrays_of(Path('out'))] == [1, 3]


def test_a_bad_label_on_a_topic():
    record(
        Path('bag'), [tensors(SECOND, []), array(SECOND, [('Car', car(1)), ('Car', car(np.nan))])]
    )
    said = fails(*COMMANDS['evaluate'], '--skip-bad-frames')
    assert 'bag, /truth at 1 s: box 1 is [nan' in said


@each_command
def test_output_is_replaced_only_with_force(command):
    scene_bag(Path('bag'), street(0, 4))
    Path('out').write_text('mine')
    assert 'out exists; give --force' in fails(*command)
    assert Path('out').read_text() == 'mine'
    assert 'on /wrong' in fails(*command, '--force', '--topic', '/wrong')
    assert Path('out').read_text() == 'mine'
    succeeds(*command, '--force')
    assert Path('out').is_dir() or Path('out').read_text() != 'mine'
    assert files() == {'bag', 'out'}


def test_force_spares_inputs_and_folders_that_are_not_bags():
    scene_bag(Path('bag'), street(0, 2))
    save_dumps({'a': []})
    Path('link').symlink_to('bag')
    replay = 'replay', 'bag', *CONFIG, '--force', '-o'
    for output in ('bag', 'link', '.', 'bag/bag.mcap', 'lidar.yaml'):
        assert 'holds input of this command' in fails(*replay, output)
    scene_bag(Path('annotated'), street(0, 1))
    Path('annotated/notes.txt').touch()
    assert 'contains notes.txt, which is not part of a bag' in fails(*replay, 'annotated')
    Path('recordings').mkdir()
    Path('recordings/monday.mcap').touch()
    assert 'is not a bag' in fails(*replay, 'recordings')
    assert 'holds input' in fails('pack', 'dumps', '-o', 'dumps', '--force')
    assert Path('dumps/a.npz').exists() and Path('recordings/monday.mcap').exists()


@pytest.mark.parametrize('number', [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_that_looks_finished(number):
    # Nobody writes to this pipe, so the command waits in the middle of its work.
    os.mkfifo('bag.mcap')
    with started('replay', 'bag.mcap', *CONFIG, '-o', 'out') as process:
        try:
            while process.poll() is None and not list(Path().glob('.*/new/out/*.mcap')):
                time.sleep(0.02)
            process.send_signal(number)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()
    if number == signal.SIGKILL:
        assert not Path('out').exists() and not list(Path().rglob('metadata.yaml'))
    else:
        assert (process.returncode, said, files()) == (
            130,
            'detpost replay: interrupted\n',
            {'bag.mcap'},
        )


@pytest.mark.parametrize('library', ['numpy', 'llvmlite'])
def test_an_interrupt_while_it_starts(library):
    os.mkfifo('bag.mcap')
    with started('replay', 'bag.mcap', *CONFIG, '-o', 'out') as process:
        try:
            while library not in Path(f'/proc/{process.pid}/maps').read_text():
                assert process.poll() is None
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, said) == (130, 'detpost replay: interrupted\n')


@pytest.mark.parametrize('fate', ['dropped', 'changed'])
def test_an_interrupt_that_a_library_drops_or_changes(monkeypatch, capsys, fate):
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def run(_):
        if fate == 'dropped':
            Finalised()
            for _ in range(500):
                time.sleep(0.01)
            return 0
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise SystemError('returned a result with an exception set') from None

    monkeypatch.setattr(replay_command, 'run', run)
    assert cli.main(COMMANDS['replay']) == 130
    assert capsys.readouterr().err == 'detpost replay: interrupted\n'


@pytest.mark.parametrize('output', ['out.db3', 'out.mcap'])
def test_no_room_for_the_output(output):
    save_dumps({str(name): [] for name in range(60)}, 'camera')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        said = fails('pack', 'dumps', '-o', output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f'{output} cannot be written' in said and files() == {'dumps'}


def test_export_onnx_refuses_too_many_classes_and_its_own_input():
    export = 'export-onnx', '--score-threshold', 0.1, '--nms-top-k', 9, '--keep-top-k', 9
    assert '1 to 1048576' in fails(*export, '--num-classes', 2 * 10**9, '-o', 'net.onnx')
    succeeds(*export, '--num-classes', 3, '-o', 'net.onnx')
    assert 'holds input' in fails(*export, '--model', 'net.onnx', '-o', 'net.onnx', '--force')


@pytest.mark.parametrize(
    'command',
    [
        ('evaluate', 'bag', *TRUTH, '--json'),
        ('evaluate', 'bag', *TRUTH, '--report'),
        ('tune', 'bag', *TRUTH, '-o', 'tuned.yaml', '--json'),
        ('replay', 'bag', '-o'),
        ('pack', 'dumps', '-o'),
    ],
    ids=' '.join,
)
def test_force_spares_every_file_of_the_config(command):
    scene_bag(Path('bag'), street(0, 2))
    save_files({'v.yaml': '/node:\n  ros__parameters:\n    config: lidar.yaml\n'})
    before = {name: Path(name).read_text() for name in ('v.yaml', 'lidar.yaml')}
    for name, text in before.items():
        assert 'holds input' in fails(*command, name, '--config', 'v.yaml:/node', '--force')
        assert Path(name).read_text() == text


def test_force_spares_what_lies_beside_the_labels():
    save_kitti({'a': ''})
    save_files({'yolo/labels/a.txt': '', 'yolo/data.yaml': 'names: [Car]'})
    for truth, output in (
        ('kitti/label_2', 'kitti/calib/a.txt'),
        ('yolo/labels', 'yolo/data.yaml'),
    ):
        said = fails('tune', 'bag', *CONFIG, '--truth', truth, '-o', output, '--force')
        assert 'holds input' in said
