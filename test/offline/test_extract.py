"""`detpost extract`, and its labels read back."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from detpost_ros.messages.cdr import Header
from detpost_ros.offline.bags.sensor_messages import COMPRESSED_IMAGE, write_image

from .label_files import save_dumps, save_files
from .support import (
    CLASSES,
    SECOND,
    SIDE,
    camera_info,
    car,
    counts,
    fails,
    record,
    result_of,
    street,
    succeeds,
    tensors,
    transforms,
)
from .test_report import scan

START = 1_700_000_000 * SECOND
LIDAR = 'extract', 'bag', '--config', 'lidar.yaml', '-o', 'set'


def recordings(sensor, frames=20):
    """Record the bag `tensors`, and `raw` with the scans or images."""
    save_files({'image.jpg': (SIDE, 2 * SIDE)})
    outputs, raw = [], []
    for index, (found, _) in enumerate(street(0, frames, sensor)):
        stamp = START + index * SECOND // 10
        outputs.append(tensors(stamp, found * (index != 2), sensor))
        if sensor == 'lidar':
            raw.append(scan(stamp, [[index, 2, 3, 0.5]]))
        else:
            image = write_image(Header.at(stamp, 'sensor'), Path('image.jpg'))
            raw += [
                camera_info(stamp, (SIDE, 2 * SIDE)),
                ('/image', COMPRESSED_IMAGE, stamp, image),
            ]
    return record(Path('tensors'), outputs), record(Path('raw'), raw)


def assert_perfect(result, frames):
    assert counts(result)[1:] == (0, 0) and result['hits'] > 2 * frames
    assert (result['frames']['scored'], result['frames']['labels_without_frames']) == (frames, 0)
    assert result.get('ap', result.get('ap_3d')) == 1 and result['position_error'] < 1e-3


@pytest.mark.parametrize('sensor', ['lidar', 'camera', 'rotated'])
def test_a_spread_of_frames_that_reads_back_whole(sensor):
    bags, config = recordings(sensor), ('--config', f'{sensor}.yaml')
    assert "are the model's own" in succeeds('extract', *bags, *config, '-o', 'set', '--frames', 4)
    names = [f'170000000{time}00000000' for time in ('0_2', '0_7', '1_2', '1_7')]
    assert sorted(path.stem for path in Path('set/labels').iterdir()) == names
    if sensor == 'lidar':
        assert np.fromfile(f'set/points/{names[1]}.bin', 'f4').tolist() == [7, 2, 3, 0.5]
    else:
        assert Path(f'set/images/{names[1]}.jpg').read_bytes() == Path('image.jpg').read_bytes()
        assert yaml.safe_load(Path('set/data.yaml').read_text())['names'] == dict(
            enumerate(CLASSES)
        )
    assert_perfect(result_of('evaluate', *bags, *config, '--truth', 'set'), 4)

    succeeds('replay', *bags, *config, '-o', 'out')
    succeeds('extract', 'out', 'raw', '-o', 'set', '--force')
    assert_perfect(
        result_of('evaluate', 'out', '--detections', '/detections', '--truth', 'set'), 20
    )


@pytest.mark.parametrize('name', ['frame 7', '<odd>'])
def test_packed_frames_keep_a_name_that_a_file_can_have(name):
    found = [('Car', car(10 * n), 0.9) for n in (1, 2, 3)]
    succeeds('pack', save_dumps({name: found}, points=np.ones((5, 4))), '-o', 'bag')
    succeeds(*LIDAR, '--scan-format', 'npy')
    (path,) = Path('set/points').iterdir()
    assert path.stem == (name if name == 'frame 7' else '0000000001_000000000')
    assert np.load(path).shape == (5, 4)
    assert_perfect(result_of('evaluate', *LIDAR[1:4], '--truth', 'set'), 1)


def test_scans_move_to_the_frame_of_their_labels():
    link = transforms(('base', 'sensor', (1, 0, 2), (0, 0, 0, 1)))
    record(Path('bag'), [link, scan(SECOND, [[5, 0, 0]]), tensors(SECOND, [], frame_id='base')])
    succeeds(*LIDAR, '--scan-format', 'pcd')
    header, _, data = next(Path('set/points').iterdir()).read_bytes().partition(b'DATA binary\n')
    assert b'POINTS 1\n' in header and np.frombuffer(data, 'f4').tolist() == [6, 0, 2, 0]


def test_a_raw_bag_alone_gives_frames_without_labels():
    _, raw = recordings('camera')
    assert 'without labels' in succeeds('extract', raw, '-o', 'set', '--frames', 5)
    assert len(list(Path('set/images').iterdir())) == 5 and not list(Path('set').rglob('*.txt'))
    assert 'Those in tensors are: none' in fails('extract', 'tensors', '-o', 'other')
    said = fails(
        'extract', 'tensors', '--config', 'camera.yaml', '--set', 'image_size=[9,9]', '-o', 'other'
    )
    assert 'no image in tensors is stamped within' in said and not Path('other').exists()


def test_force_spares_labels_that_somebody_has_corrected():
    record(Path('bag'), [scan(SECOND, [[5, 0, 0]]), tensors(SECOND, [])])
    succeeds(*LIDAR)
    assert 'give --force' in fails(*LIDAR)
    (path,) = Path('set/labels').iterdir()
    path.write_text('5 0 0 4 2 1.5 0 Car\n')
    assert 'was edited since it was written' in fails(*LIDAR, '--force')
    assert 'Car' in path.read_text()


def test_frames_with_one_stamp_are_refused():
    record(Path('bag'), [scan(SECOND, [[5, 0, 0]]), tensors(SECOND, []), tensors(SECOND, [])])
    assert '2 frames would be named' in fails(*LIDAR)
