"""Several cameras of one node, and named publishers."""

from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, PointCloud2
from vision_msgs.msg import Detection2DArray

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.core.config import cameras_from, read_config, settings_from
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD
from detpost_ros.nodes.publisher import DetectionPublisher
from detpost_ros.offline.bags.sensor_messages import COMPRESSED_IMAGE, write_image
from test.nodes.harness import Peer
from test.nodes.test_cameras import LATCHED, batch_of
from test.nodes.test_publisher import host

from .label_files import coco_of, save_coco, save_dumps, save_files
from .support import (
    SECOND,
    array,
    arrays_of,
    camera_info,
    camera_tensors,
    cloud,
    counts,
    fails,
    messages_of,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
)

SCALES = {'front': 1, 'left': 2, 'rear': 4}  # of each image against the network's input
FRAMES = 20
SCENES = {name: street(scale, FRAMES, 'camera') for name, scale in SCALES.items()}
STAMPS = range(SECOND, 3 * SECOND, SECOND // 10)
RIG = """\
/**:
  ros__parameters:
    preset: yolov8  # a comment
    input_size: [128, 128]
    class_names: [Car, Pedestrian, Cyclist]
    cameras: [front, left, rear]
    max_stamp_age: 0.0
    left.nms_threshold: 0.5
    rear:
      score_threshold: 0.9
      class_score_threshold: {Car: 0.95}
"""
OWN = {
    'front': (),
    'left': ('--set', 'nms_threshold=0.5'),
    'rear': ('--set', 'score_threshold=0.9', '--set', 'class_score_threshold.Car=0.95'),
}
CONFIG, TRUTH = ('--config', 'rig.yaml'), ('--truth', '/truth')


@pytest.fixture(autouse=True)
def rig():
    Path('rig.yaml').write_text(RIG)


def labels_of(name, index):
    return [(kind, box * SCALES[name]) for kind, box in SCENES[name][index][1]]


def drive(form='batch', truth='/{}/truth', labelled=SCALES, path='bag', node=''):
    """Record the rig. `truth` is the topic of each camera's labels."""
    post, messages = Postprocessor.from_config('camera.yaml'), []
    for index, stamp in enumerate(STAMPS):
        frames = {name: camera_tensors(scene[index][0]) for name, scene in SCENES.items()}
        for name, scale in SCALES.items():
            size, eye, folder = (128 * scale,) * 2, f'{name}_optical', f'{node}/{name}'
            if form == 'candidates':
                kept = post.candidates(frames[name], size)
                messages.append(cloud(stamp, kept, f'{folder}/candidates', eye))
            else:
                messages.append(camera_info(stamp, size, f'{folder}/camera_info', eye))
            if form == 'tensors' or (form == 'mixed' and index % 2):
                messages.append(cloud(stamp, frames[name], f'{folder}/tensors', 'any'))
            if name in labelled:
                topic = node + truth.format(name)
                messages.append(array(stamp, labels_of(name, index), 'camera', topic, eye))
        if form == 'batch of candidates':
            kept = [post.candidates(frame) for frame in frames.values()]
            frames = {
                n: {
                    k: np.resize(a, (1, 64, a.shape[1])) if a.ndim == 2 else a[None]
                    for k, a in one.items()
                }
                for n, one in zip(frames, kept)
            }
        if 'batch' in form or (form == 'mixed' and not index % 2):
            messages.append(cloud(stamp, batch_of(*frames.values()), f'{node}/tensors', 'rig'))
    return record(Path(path), messages)


def alone(name, *command):
    """Run a command on a plain bag of one camera, with a plain config."""
    if not Path(name).exists():
        scene_bag(Path(name), SCENES[name], 'camera')
    return result_of(*command, name, '--config', 'camera.yaml', *TRUTH, *OWN[name])


def assert_each_as_alone(result, names=SCALES):
    expected = {name: counts(alone(name, 'evaluate')) for name in names}
    assert {name: counts(own) for name, own in result['cameras'].items()} == expected
    assert counts(result) == tuple(map(sum, zip(*expected.values())))
    assert result['frames']['labels_without_frames'] == 0


@pytest.mark.parametrize('form', ['batch', 'tensors', 'candidates', 'mixed', 'batch of candidates'])
def test_each_camera_has_its_own_size_frame_and_thresholds(form):
    drive(form, node='/cams')
    succeeds('replay', 'bag', *CONFIG, '-o', 'out')
    for name, settings in cameras_from(read_config('rig.yaml')).items():
        post, size = Postprocessor(settings), (128 * SCALES[name],) * 2
        published = arrays_of(Path('out'), f'/{name}/detections')
        for array_, (objects, _), stamp in zip(published, SCENES[name], STAMPS, strict=True):
            assert array_.header == Header.at(stamp, f'{name}_optical')
            np.testing.assert_allclose(array_.boxes, post(camera_tensors(objects), size).boxes)
    assert_each_as_alone(result_of('evaluate', 'bag', *CONFIG, *TRUTH))
    one = result_of('evaluate', 'bag', *CONFIG, *TRUTH, '--camera', 'rear')
    assert (
        counts(one) == counts(alone('rear', 'evaluate')) and one['config']['score_threshold'] == 0.9
    )


@pytest.mark.parametrize(
    ('topic', 'given'), [('/truth', '/truth'), ('/gt_{}', '/gt_{camera}'), ('/{}/gt', 'gt')]
)
def test_truth_topics(topic, given):
    drive(truth=topic)
    options = *CONFIG, '--truth', given
    assert_each_as_alone(result_of('evaluate', 'bag', *options, '--report', 'report.html'))
    left = result_of('evaluate', 'bag', *options, '--camera', 'left', '--count-unanswered')
    assert counts(left) == counts(alone('left', 'evaluate'))
    succeeds('replay', 'bag', *CONFIG, '-o', 'out')
    assert_each_as_alone(
        result_of('evaluate', 'out', 'bag', '--detections', 'detections', *options[2:])
    )


def test_label_files_for_each_camera():
    drive(labelled=())
    Path('labels').mkdir()
    for name in 'front', 'rear':
        frames = {f'{stamp / SECOND:.1f}': labels_of(name, n) for n, stamp in enumerate(STAMPS)}
        save_coco(coco_of(frames, (128 * SCALES[name],) * 2)).rename(f'labels/{name}.json')
    for given in 'labels', 'labels/{camera}.json':
        result = result_of('evaluate', 'bag', *CONFIG, '--truth', given)
        assert_each_as_alone(result, ['front', 'rear'])
        assert 'WARNING: left is not scored, for lack of labels.' in result['notes']
        assert 'holds input' in fails(
            'evaluate', 'bag', *CONFIG, '--truth', given, '--json', 'labels/rear.json', '--force'
        )
    one_file = 'evaluate', 'bag', *CONFIG, '--truth', 'labels/rear.json'
    assert 'which of the cameras' in fails(*one_file)
    assert counts(result_of(*one_file, '--camera', 'rear')) == counts(alone('rear', 'evaluate'))
    assert 'none for left' in fails(
        'evaluate', 'bag', *CONFIG, '--truth', 'labels', '--camera', 'left'
    )


def test_what_would_score_the_wrong_camera_is_refused():
    drive()
    command = 'evaluate', 'bag', *CONFIG
    assert 'the cameras are front, left, rear' in fails(*command, *TRUTH, '--camera', 'top')
    assert 'no label on /rear/truth' in fails(
        *command, '--truth', '/rear/truth', '--camera', 'left'
    )
    assert 'for one camera' in fails(*command, *TRUTH, '--camera-info', '/left/camera_info')
    assert 'no batch of the 2' in fails(*command, *TRUTH, '--set', 'cameras=[left,rear]')
    assert 'different class_names' in fails(*command, *TRUTH, '--set', 'left.class_names=[a,b,c]')
    assert 'has no cameras' in fails(
        'evaluate', 'bag', '--config', 'camera.yaml', *TRUTH, '--camera', 'left'
    )
    assert_each_as_alone(result_of(*command, '--truth', '/rear/truth'), ['rear'])


def without(*topics):
    kept = [message for message in messages_of(Path('bag')) if message[0] not in topics]
    return record(Path('less'), kept)


def test_a_camera_takes_no_others_camera_info():
    drive()
    without('/left/camera_info', '/rear/camera_info')
    assert 'has no left/camera_info' in fails('replay', 'less', *CONFIG, '-o', 'out')
    succeeds(
        'replay', 'less', *CONFIG, '-o', 'out', '--camera', 'left', '--set', 'image_size=[9,9]'
    )
    assert arrays_of(Path('out'), '/left/detections')[0].header.frame_id == 'left'


def test_a_silent_camera_is_named_and_its_labels_count():
    drive('tensors')
    without('/left/tensors')
    result = result_of('evaluate', 'less', *CONFIG, *TRUTH, '--count-unanswered')
    assert 'WARNING: there is no frame of left.' in result['notes']
    assert counts(result['cameras']['left']) == (0, alone('left', 'evaluate')['labels'], 0)
    assert 'no frame of left' in fails('replay', 'less', *CONFIG, '--camera', 'left', '-o', 'out')


def test_a_bad_camera_holds_up_no_other_and_crossed_topics_are_named():
    good, dead = camera_tensors([]), {'output0': np.zeros((1, 7, 336), np.float32)}
    messages = [camera_info(1, topic=f'/{name}/camera_info', frame_id=name) for name in SCALES]
    messages += [cloud(2, batch_of(good, dead, good)), cloud(3, good, '/left/tensors', 'rear')]
    record(Path('bag'), messages)
    assert 'camera left: the outputs are all 0' in fails('replay', 'bag', *CONFIG, '-o', 'out')
    said = succeeds('replay', 'bag', *CONFIG, '-o', 'out', '--skip-bad-frames')
    assert 'for 3 frames' in said and "which is rear's camera" in said


def test_a_rigs_raw_bag_serves_and_is_shrunk_with_it():
    drive(truth='/truth')
    record(Path('frames'), messages_of(Path('bag'), '/tensors'))
    succeeds('replay', 'frames', without('/tensors'), *CONFIG, '--candidates', '-o', 'small')
    assert_each_as_alone(result_of('evaluate', 'small', *CONFIG, *TRUTH))
    assert_each_as_alone(result_of('evaluate', 'frames', 'less', *CONFIG, *TRUTH))


def test_a_packed_bag_for_each_camera_keeps_its_names_and_crowds():
    for name, side in ('front', 128), ('rear', 256):
        box = np.array([8.0, 8, 40, 40]) * side / 128
        document = coco_of({f'{name}0': [('Car', box), ('Car', box + 60)]}, (side, side))
        document['annotations'][1]['iscrowd'] = name == 'rear'
        found = {f'{name}0': [('Car', [8, 8, 40, 40], 0.99)]}
        dumps = save_dumps(found, 'camera', f'{name}_dumps')
        succeeds('pack', dumps, '--camera', name, '--truth', save_coco(document), '-o', name)
    succeeds('replay', 'front', 'rear', *CONFIG, '--candidates', '-o', 'small')
    copies = '--copy', '/front/truth', '--copy', '/rear/truth'
    succeeds('replay', 'small', *CONFIG, '-o', 'out', *copies)
    for bags in (
        ('front', 'rear', *CONFIG),
        ('small', *CONFIG),
        ('out', '--detections', 'detections'),
    ):
        result = result_of('evaluate', *bags, *TRUTH)
        assert [*map(counts, result['cameras'].values())] == [(1, 1, 0), (1, 0, 0)]
        assert (result['frames']['first'], result['frames']['last']) == (
            'front0 (front)',
            'rear0 (rear)',
        )


def test_compare_goes_by_camera():
    drive()
    succeeds('replay', 'bag', *CONFIG, '-o', 'out')
    change = '--new', 'rig.yaml', '--set-new', 'left.score_threshold=0.6', '--report', 'report.html'
    dropped = sum(
        np.sum(one.scores <= np.float32(0.6)) for one in arrays_of(Path('out'), '/left/detections')
    )
    for old in 'rig.yaml', '/detections':
        result = result_of('compare', 'bag', 'out', '--old', old, *change)
        lost = {name: own['lost'] for name, own in result['cameras'].items()}
        assert lost == {'front': 0, 'left': dropped, 'rear': 0} and result['lost'] == dropped > 0
    front = result_of('compare', 'bag', '--old', 'camera.yaml', *change, '--camera', 'front')
    assert front['unchanged'] == front['old'] == front['new'] > 0


def test_extract_writes_each_cameras_images_and_is_read_back():
    images = []
    for name, scale in SCALES.items():
        save_files({'image.png': (128 * scale,) * 2})
        for stamp in STAMPS:
            raw = write_image(Header.at(stamp, f'{name}_optical'), Path('image.png'))
            images.append((f'/{name}/image/compressed', COMPRESSED_IMAGE, stamp, raw))
    record(Path('raw'), images)
    succeeds('replay', drive(), *CONFIG, '-o', 'out')
    for source in ('bag', *CONFIG), ('out',):
        assert 'Wrote 12 frames' in succeeds(
            'extract', 'raw', *source, '--frames', 4, '-o', 'set', '--force'
        )
        result = result_of('evaluate', 'bag', *CONFIG, '--truth', 'set')
        assert (result['f1'], result['frames']['scored'], len(result['cameras'])) == (1, 12, 3)
    for source in ('bag', *CONFIG), ('out',), ():
        succeeds(
            'extract', 'raw', *source, '--camera', 'left', '--frames', 1, '-o', 'one', '--force'
        )
        assert next(Path('one/images').iterdir()).read_bytes() in images[FRAMES][3]


@pytest.mark.parametrize('output', ['tuned.yaml', 'rig.yaml'])
def test_tuning_together_overrules_a_cameras_old_thresholds(output):
    drive()
    result = result_of('tune', 'bag', *CONFIG, *TRUTH, '-o', output)
    held_out = result['parts']['held-out']
    assert [own['labels'] for own in held_out['after']['cameras'].values()] == [36] * 3
    assert (
        held_out['after']['cameras']['rear']['f1']
        > 0.6
        > held_out['before']['cameras']['rear']['f1']
    )
    again = result_of('evaluate', 'bag', '--config', output, *TRUTH)
    assert again['cameras'] == result['parts']['all']['after']['cameras']
    assert again['config'] == result['config']
    shared, cameras = load_settings(output), cameras_from(read_config(output))
    assert shared.score_threshold == result['shared_threshold'] and cameras['rear'] == shared
    assert cameras['left'] == shared.changed({'nms_threshold': 0.5})


def test_a_camera_without_labels_keeps_its_own_thresholds():
    drive(labelled=['front'])
    before = cameras_from(read_config('rig.yaml'))
    result = result_of('tune', 'bag', *CONFIG, *TRUTH, '-o', 'tuned.yaml', '--precision', 0.9)
    after = cameras_from(read_config('tuned.yaml'))
    assert after['rear'] == before['rear'] and after['front'].class_score_threshold
    assert after['left'].score_threshold == result['shared_threshold']


@pytest.mark.parametrize('output', ['tuned.yaml', 'rig.yaml'])
def test_tuning_a_camera_at_a_time_loses_nothing(output):
    drive('candidates')
    shared, expected = load_settings('rig.yaml'), cameras_from(read_config('rig.yaml'))
    for config, name in ('rig.yaml', 'rear'), (output, 'left'):
        tuning = 'tune', '--precision', 0.9, '-o'
        result_of(*tuning, output, 'bag', '--config', config, *TRUTH, '--camera', name)
        plain = settings_from(alone(name, *tuning, 'plain.yaml')['config'])
        keys = 'score_threshold', 'class_score_threshold', 'class_nms_threshold'
        expected[name] = expected[name].changed({key: getattr(plain, key) for key in keys})
        assert cameras_from(read_config(output)) == expected and load_settings(output) == shared
    assert Path(output).read_text().count('Tuned by') == 2


def test_cameras_that_only_the_command_line_names():
    Path('rig.yaml').write_text(RIG.replace('cameras:', '# cameras:'))
    options = drive(), *CONFIG, *TRUTH, '--camera', 'left'
    tuning = result_of('tune', *options, '--set', 'cameras=[front,left,rear]', '-o', 'rig.yaml')
    assert result_of('evaluate', *options)['config'] == tuning['config'] != tuning['config_before']


def test_a_batch_that_does_not_fit_is_named_beside_a_cameras_own_frames():
    frame = camera_tensors([])
    messages = [cloud(1, batch_of(frame, frame)), cloud(2, frame, '/left/tensors')]
    options = (
        'replay',
        record(Path('bag'), messages),
        *CONFIG,
        '--set',
        'image_size=[9,9]',
        '-o',
        'o',
    )
    assert 'no batch of the 3' in fails(*options, '--camera', 'rear')
    assert 'WARNING: bag, camera left: /tensors is not read' in succeeds(*options)


def test_one_cameras_labels_in_a_frame_of_another_name():
    labels = array(1, [('Car', [0, 0, 9, 9])], 'camera', frame_id='cam0')
    frame = cloud(1, camera_tensors([('Car', [0, 0, 9, 9], 0.9)]), '/left/tensors', 'eye')
    options = record(Path('bag'), [labels, frame]), *CONFIG, *TRUTH, '--camera', 'left'
    options += '--set', 'image_size=[128,128]'
    assert '--truth-frame' in fails('evaluate', *options)
    assert counts(result_of('evaluate', *options, '--truth-frame', 'eye')) == (1, 0, 0)


def test_another_cameras_tuning_is_not_overwritten():
    command = 'tune', drive(), *CONFIG, *TRUTH, '-o', 'tuned.yaml', '--force', '--camera'
    for _ in range(2):
        succeeds(*command, 'front')
    assert 'front.score_threshold' in fails(*command, 'left')
    succeeds(*command[:-1])
    assert 'values for score_threshold' in fails(*command, 'rear')


@pytest.mark.parametrize('chosen', [(), ('--camera', 'rear')], ids=['together', 'one'])
def test_the_real_node_loads_the_file_and_publishes_the_replay(chosen):
    succeeds('tune', drive(), *CONFIG, *TRUTH, '-o', 'tuned.yaml', *chosen)
    succeeds('replay', 'bag', '--config', 'tuned.yaml', '-o', 'out')
    with Peer('camera') as peer:
        # Over the old config, whose overrides must not come through.
        peer.start('--params-file', Path('tuned.yaml').resolve(), config=Path('rig.yaml').resolve())
        heard = {name: peer.listen(f'{name}/detections', Detection2DArray) for name in SCALES}
        for name in SCALES:
            info = messages_of(Path('bag'), f'/{name}/camera_info')[0][3]
            peer.advertise(f'{name}/camera_info', CameraInfo, LATCHED).publish(info)
        peer.advertise()
        peer.arrays, kept = heard['rear'], peer.listen('rear/candidates', PointCloud2, raw=True)
        replayed = {name: messages_of(Path('out'), f'/{name}/detections') for name in SCALES}
        for index, message in enumerate(messages_of(Path('bag'), '/tensors')[:4]):
            own = {n: deserialize_message(replayed[n][index][3], Detection2DArray) for n in SCALES}
            peer.connect(
                {'tensors': message[3]}, lambda own=own: all(own[n] in heard[n] for n in own)
            )
        stamp = message[3][4:12]
        peer.connect({'tensors': message[3]}, lambda: kept and kept[-1][4:12] == stamp)
    assert sum(len(one.detections) for one in heard['rear']) > 8

    # What the node sent on `candidates` is a whole recording by itself.
    record(Path('kept'), [('/rear/candidates', POINT_CLOUD, SECOND, kept[-1])])
    succeeds('replay', 'kept', '--config', 'tuned.yaml', '-o', 'again')
    assert messages_of(Path('again'), '/rear/detections')[0][3] == replayed['rear'][index][3]


HOST = """\
host:
  ros__parameters:
    gain: 2.0
    label: "1"
    preset: yolov8
    input_size: [128, 128]
    class_names: [Car, Pedestrian, Cyclist]
    class_score_threshold.Pedestrian: 0.99
    front.keep_top_k: 50
    rear: {score_threshold: 0.8}
"""


@pytest.mark.parametrize(
    ('source', 'output'),
    [('camera.yaml', 'tuned.yaml'), ('host.yaml', 'tuned.yaml'), ('host.yaml', 'host.yaml')],
)
def test_a_real_host_loads_a_named_publishers_file_both_ways(source, output):
    # A file that is tuned in place keeps its section, so that must be one for ROS already.
    Path('host.yaml').write_text('/**/' * (source == output) + HOST)
    Path('old.yaml').write_text(HOST)
    options = drive('candidates'), *TRUTH, '--name', 'front'
    result = result_of('tune', *options, '--config', source, '-o', output)
    again = result_of('evaluate', *options, '--config', output)
    assert again['classes'] == result['parts']['all']['after']['classes']
    assert again['bags'][0]['topic'] == '/front/candidates' and again['truth'] == '/front/truth'
    assert again['config'] == result['config'] != result['config_before']
    with Peer('camera') as peer:
        old = 'old.yaml' if source == 'host.yaml' else 'yolov8'
        with_file = host(peer, '--params-file', output, spins=False)
        as_config = host(peer, spins=False)
        for node, config in (as_config, output), (with_file, old):
            assert (
                DetectionPublisher(node, config, 'front').post.settings.flat() == result['config']
            )
            if source == 'host.yaml':
                rear = DetectionPublisher(node, config, 'rear').post.settings
                assert (rear.score_threshold, rear.class_score_threshold) == (
                    0.8,
                    {'Pedestrian': 0.99},
                )
        if source == 'host.yaml':
            declared = with_file.declare_parameters('', [('gain', 0.0), ('label', '')])
            assert [one.value for one in declared] == [2, '1']
        with_file.destroy_node()
        as_config.destroy_node()


def test_every_command_reads_a_named_file():
    options = drive('candidates'), '--name', 'left'
    succeeds('tune', *options, *TRUTH, '--config', 'camera.yaml', '-o', 'left.yaml')
    assert 'give --name left' in fails('replay', 'bag', '--config', 'left.yaml', '-o', 'out')
    assert 'give --name left' in fails(
        'replay', 'bag', '--config', 'left.yaml', '--name', 'rear', '-o', 'out'
    )
    assert '/left/detections' in succeeds('replay', *options, '--config', 'left.yaml', '-o', 'out')
    same = result_of('compare', 'out', *options, '--old', '/detections', '--new', 'left.yaml')
    assert same['unchanged'] == same['old'] == same['new'] > 0
    dumps = save_dumps({'a': []}, 'camera')
    assert '/left/tensors' in succeeds(
        'pack', dumps, *options[1:], '--config', 'left.yaml', '-o', 'new'
    )
    assert 'no image' in fails('extract', *options, '--config', 'left.yaml', '-o', 'set')
    # As in `detpost load`, a name may also be that of a camera.
    assert result_of('evaluate', *options, *CONFIG, *TRUTH)['config']['nms_threshold'] == 0.5
