"""`detpost replay`: every kind of bag and tensor message in, and what it writes."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rclpy.serialization import deserialize_message, serialize_message
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from vision_msgs.msg import Detection3DArray

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.core.config import dump_config
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.cdr import Header, typestore
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.offline.bags.bag import write_bag
from detpost_ros.offline.bags.sensor_messages import write_scan
from test.messages import builders

from .support import (
    SECOND,
    array,
    arrays_of,
    camera_info,
    camera_tensors,
    car,
    fails,
    lidar_tensors,
    messages_of,
    record,
    scene_bag,
    street,
    succeeds,
    tensors,
)

OBJECTS = [('Car', car(10, 2, 0.3), 0.9), ('Cyclist', car(30), 0.5)]
PICTURE = [('Pedestrian', [16, 32, 64, 96], 0.75)]


def replayed(*words, config='lidar.yaml'):
    succeeds('replay', *words, '--config', config, '-o', 'out', '--force')
    return arrays_of(Path('out'))


def from_ros(message, topic='/tensors', time=SECOND):
    return topic, builders.type_name(message), time, serialize_message(message)


def write_with_rosbags(path, messages, storage, mode=CompressionMode.NONE):
    writer = Writer(path, version=9, storage_plugin=storage)
    writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection('/tensors', POINT_CLOUD, typestore=typestore())
        for _, _, time, raw in messages:
            writer.write(connection, time, raw)


def edit_metadata(bag, **changes):
    path = Path(bag, 'metadata.yaml')
    document = yaml.safe_load(path.read_text())
    document['rosbag2_bagfile_information'].update(changes)
    path.write_text(yaml.safe_dump(document))


@pytest.fixture
def frames():
    return [tensors((1 + index) * SECOND, found) for index, (found, _) in enumerate(street(0, 4))]


def assert_replays_alike(frames, *bags):
    replayed(record(Path('plain'), frames))
    expected = messages_of(Path('out'), '/detections')
    replayed(*bags)
    assert len(expected) == 4 and messages_of(Path('out'), '/detections') == expected


@pytest.mark.parametrize(
    'storage, mode',
    [
        ('MCAP', 'STORAGE'),
        ('MCAP', 'FILE'),
        ('SQLITE3', 'NONE'),
        ('SQLITE3', 'FILE'),
        ('SQLITE3', 'MESSAGE'),
    ],
)
def test_storages_and_compressions(frames, storage, mode):
    write_with_rosbags('bag', frames, StoragePlugin[storage], CompressionMode[mode])
    assert_replays_alike(frames, 'bag')


@pytest.mark.parametrize('storage, suffix', [('MCAP', 'mcap'), ('SQLITE3', 'db3')])
def test_a_split_bag_and_its_files(frames, storage, suffix):
    for name, part in (('bag', frames), ('bag_0', frames[:3]), ('bag_1', frames[3:])):
        write_with_rosbags(name, part, StoragePlugin[storage])
    names = [f'bag_{number}.{suffix}' for number in range(2)]
    for name in names:
        shutil.move(Path(Path(name).stem, name), 'bag')
    edit_metadata('bag', relative_file_paths=names)
    assert_replays_alike(frames, 'bag')
    shutil.rmtree('plain')
    assert_replays_alike(frames, *(f'bag/{name}' for name in names))


def test_humbles_bags_have_no_definitions(frames):
    write_with_rosbags('bag', frames, StoragePlugin.SQLITE3)
    database = sqlite3.connect('bag/bag.db3')
    database.executescript('DROP TABLE message_definitions; UPDATE schema SET schema_version = 3')
    database.close()
    edit_metadata('bag', version=5)
    assert_replays_alike(frames, 'bag')


@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_edited_qos_and_a_relative_topic_name(frames, storage):
    with write_bag(Path('bag'), storage=storage) as bag:
        for _, *message in frames:
            bag.write('tensors', *message, latched=True)
    metadata = Path('bag/metadata.yaml')
    edited = metadata.read_text().replace('depth: 1', 'depth: 5')
    assert edited != metadata.read_text()
    metadata.write_text(edited)
    assert_replays_alike(frames, 'bag', '--topic', 'tensors')


@pytest.mark.parametrize('build', [builders.isaac_list, builders.isaac5_list])
def test_isaac_tensor_lists(build):
    message = build(lidar_tensors(OBJECTS), builders.header(1_600_000_000.5, 'top'))
    (found,) = replayed(record(Path('bag'), [from_ros(message)]))
    assert (found.header, found.class_ids) == (
        (1_600_000_000, SECOND // 2, 'top'),
        ['Car', 'Cyclist'],
    )
    np.testing.assert_allclose(found.boxes, [row[1] for row in OBJECTS], atol=1e-6)


@pytest.mark.parametrize('kind', ['image', 'array'])
def test_one_tensor_messages(kind):
    output = camera_tensors(PICTURE)['output0']
    stamped = builders.image(output, builders.header(3, 'eye'))
    message = stamped if kind == 'image' else builders.multi_array(output)
    record(Path('bag'), [from_ros(message, time=3 * SECOND)])
    (found,) = replayed(
        'bag', '--set', 'image_size=[256,256]', '--set', 'frame_id:=eye', config='camera.yaml'
    )
    assert (found.header, found.boxes.tolist()) == ((3, 0, 'eye'), [[32, 64, 128, 192]])


def test_a_topic_for_each_tensor_is_joined_by_stamp():
    settings = load_settings('pointpillars_kitti', backend='cpu', voxel_size=[1.44, 2.48, 4])
    frame, messages = planted_frame(settings, 5), []
    for second in (1, 2, 3):
        for name in list(frame)[second == 2 :]:
            image = builders.image(frame[name], builders.header(second))
            messages.append(from_ros(image, f'/net/{name}', second * SECOND))
    record(Path('bag'), messages)
    options = (
        '--config',
        'pointpillars_kitti',
        '--set',
        'voxel_size=[1.44,2.48,4]',
        '--set',
        'backend=cpu',
    )
    said = succeeds('replay', 'bag', *options, '-o', 'out')
    assert 'incomplete frames left out: 1; the last lacked cls_preds' in said
    found = arrays_of(Path('out'))
    assert [one.header.sec for one in found] == [1, 3]
    np.testing.assert_array_equal(found[1].scores, Postprocessor(settings)(frame).scores)


@pytest.mark.parametrize(('queue', 'seconds'), [(4, []), (8, [1, 2, 3, 4, 5, 6])])
def test_a_late_topic_is_awaited_as_long_as_in_the_node(queue, seconds):
    settings = load_settings('pointpillars_kitti', voxel_size=[1.44, 2.48, 4], input_queue=queue)
    Path('config.yaml').write_text(dump_config(settings))
    frame = planted_frame(settings, 5)
    order = [(name, second) for name in frame for second in range(1, 7)]
    order += [(name, 7) for name in frame]
    messages = [
        from_ros(builders.image(frame[name], builders.header(second)), f'/net/{name}', time)
        for time, (name, second) in enumerate(order, SECOND)
    ]
    record(Path('bag'), messages)
    succeeds('replay', 'bag', '--config', 'config.yaml', '-o', 'out')
    assert [one.header.sec for one in arrays_of(Path('out'))] == [*seconds, 7]


def test_the_same_bag_twice_gives_the_same_bytes():
    scene_bag(Path('bag'), street(1, 10))
    files = []
    for _ in range(2):
        replayed('bag')
        files.append({path.name: path.read_bytes() for path in Path('out').iterdir()})
    assert files[0] == files[1] and len(files[0]) == 2


def test_a_looping_bag_and_empty_frames_all_come_out():
    stamps = [10 * SECOND, 11 * SECOND, 0]
    messages = [tensors(stamp, OBJECTS[:count]) for stamp, count in zip(stamps, (2, 0, 1))]
    record(Path('bag'), [(*message[:2], 50 + i, message[3]) for i, message in enumerate(messages)])
    found = replayed('bag', '--set', 'class_id_format=index')
    assert [(one.header.stamp, one.class_ids) for one in found] == list(
        zip(stamps, (['0', '2'], [], ['0']))
    )
    assert [time for _, _, time, _ in messages_of(Path('out'), '/detections')] == [50, 51, 52]


def test_boxes_follow_the_camera_info():
    frames = [tensors(second * SECOND, PICTURE, 'camera') for second in (1, 3, 5)]
    infos = [camera_info(2 * SECOND, (256, 256)), camera_info(4 * SECOND, (64, 64))]
    record(Path('bag'), [*frames, *infos, camera_info(1, (9, 9), '/other/camera_info')])
    assert [one.boxes[0, 0] for one in replayed('bag', config='camera.yaml')] == [32, 32, 8]


def test_other_readers_take_the_output():
    scan = '/points', POINT_CLOUD, SECOND, write_scan(Header(1, 0, 'sensor'), np.ones((5, 3)))
    record(Path('bag'), [scan, tensors(SECOND, OBJECTS), array(SECOND, OBJECTS)])
    options = '--markers', '--copy', 'points', '--output-topic', '/ours/found'
    succeeds('replay', 'bag', '--config', 'lidar.yaml', '-o', 'out', *options)

    # The MCAP project's own library decodes with the embedded definitions, as Foxglove does.
    with open('out/out.mcap', 'rb') as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        decoded = {one.channel.topic: one for one in reader.iter_decoded_messages()}
    assert sorted(decoded) == [
        '/detpost/bag_info',
        '/ours/found',
        '/ours/label_info',
        '/ours/markers',
        '/points',
    ]
    by_ros = deserialize_message(decoded['/ours/found'].message.data, Detection3DArray)
    for message in (by_ros, decoded['/ours/found'].decoded_message):
        assert [one.results[0].hypothesis.class_id for one in message.detections] == [
            'Car',
            'Cyclist',
        ]
        assert message.detections[1].bbox.center.position.x == 30
    assert decoded['/ours/label_info'].decoded_message.class_map[1].class_name == 'Pedestrian'
    assert 'durability: 1' in decoded['/ours/label_info'].channel.metadata['offered_qos_profiles']
    assert decoded['/points'].message.data == scan[3]


def test_velocities_are_kept_on_boxes():
    changes = {'backend': 'cpu', 'voxel_size': [1.6, 1.6, 8]}
    frame = planted_frame(load_settings('centerpoint_nuscenes', **changes), 4)
    record(
        Path('bag'), [('/t', POINT_CLOUD, 1, tensor_cloud(frame, Header(1, 0, ''), stacked=True))]
    )
    sets = [word for name, value in changes.items() for word in ('--set', f'{name}={value}')]
    (found,) = replayed('bag', *sets, config='centerpoint_nuscenes')
    ((_, kind, _, raw),) = messages_of(Path('out'), '/boxes')
    cloud = typestore().deserialize_cdr(raw, kind)
    assert cloud.width == len(found.scores) > 0 and 'vx' in [field.name for field in cloud.fields]


def test_the_topic_that_fits_is_found_and_several_are_listed():
    scan = '/points', POINT_CLOUD, 1, write_scan(Header(1, 0, ''), np.ones((5, 4)))
    messages = [scan, tensors(1, OBJECTS, topic='/a'), tensors(1, PICTURE, 'camera', '/eye')]
    assert len(replayed(record(Path('one'), messages))[0].scores) == 2

    record(Path('two'), [*messages, tensors(1, OBJECTS[:1], topic='/b')])
    said = fails('replay', 'two', '--config', 'lidar.yaml', '-o', 'new')
    assert 'several tensor topics (/a, /b)' in said and '--topic' in said
    assert len(replayed('two', '--topic', 'b')[0].scores) == 1
