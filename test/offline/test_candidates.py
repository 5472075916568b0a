"""Bags of candidates give what whole tensors give, and say what a node's status would."""

from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import serialize_message

from detpost_ros.core import Postprocessor
from detpost_ros.core.candidates import PAIRS, ROWS
from detpost_ros.core.config import dump_config, presets
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.detections import read_detections
from detpost_ros.offline.bags import reading
from test.core.planting import small
from test.core.real_sets import REAL_SETS, real_frames
from test.messages import builders

from .label_files import dont_care, kitti_line, save_dumps, save_kitti
from .support import (
    SECOND,
    array,
    arrays_of,
    camera_info,
    camera_tensors,
    car,
    cloud,
    counts,
    fails,
    messages_of,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
    tensors,
    transforms,
    without_sources,
)

CAMERA, LIDAR = ('--config', 'camera.yaml'), ('--config', 'lidar.yaml')
PICTURE = [('Car', [16, 32, 64, 96], 0.75), ('Cyclist', [70, 10, 90, 40], 0.2)]


def candidates_of(frame, size=(256, 256), **settings):
    return Postprocessor.from_config('camera.yaml', **settings).candidates(frame, size)


def candidate_bag(scene, **settings):
    messages = []
    for second, (found, labels) in enumerate(scene, 1):
        kept = candidates_of(camera_tensors(found), (128, 128), **settings)
        messages += [
            cloud(second * SECOND, kept, '/candidates'),
            array(second * SECOND, labels, 'camera'),
        ]
    return record(Path('bag'), messages)


def assert_published(path, expected, settings):
    """Hold a bag's detections against Python's."""
    messages = messages_of(Path(path), '/detections')
    for (_, kind, _, raw), found in zip(messages, expected, strict=True):
        published = read_detections(raw, kind, found.box_format)
        assert published.class_ids == [settings.class_names[label] for label in found.labels]
        np.testing.assert_array_equal(published.scores, found.scores)
        np.testing.assert_allclose(published.boxes, found.boxes, rtol=0, atol=1e-6)


@pytest.mark.parametrize('name', REAL_SETS)
def test_real_candidates_give_pythons_result_on_the_whole_frames(shared, name):
    frames = list(real_frames(shared, name))
    model = frames[0][0].changed({'image_size': None} if frames[0][0].sensor == 'camera' else {})
    messages, whole = [], []
    for second, (settings, arrays) in enumerate(frames, 1):
        post, size = Postprocessor(settings), getattr(settings, 'image_size', None)
        messages.append(cloud(second * SECOND, post.candidates(arrays, size), '/candidates'))
        whole.append((post, arrays))
    record(Path('bag'), messages)
    for changes in {}, {'score_threshold': 0.05, 'multi_label': True}:
        Path('model.yaml').write_text(dump_config(model.changed(changes)))
        succeeds('replay', 'bag', '--config', 'model.yaml', '-o', 'out', '--force')
        expected = [post.update(**changes) or post(arrays) for post, arrays in whole]
        assert sum(map(len, expected)) > 0
        assert_published('out', expected, model)


@pytest.mark.parametrize(
    ('name', 'preset', 'labels', 'more'),
    [
        ('kitti_pillars_int8', 'pointpillars_kitti', 'kitti', ('--protocol', 'kitti')),
        ('coco_yolov8n', 'yolov8', 'coco_street/instances.json', ()),
    ],
)
def test_a_real_bag_shrinks_and_keeps_its_figures(shared, name, preset, labels, more):
    config, files = ('--config', preset), shared / 'real' / labels
    succeeds('pack', shared / 'real' / name, '-o', 'bag.mcap', '--truth', files)
    succeeds('replay', 'bag.mcap', *config, '--candidates', '-o', 'small.mcap')
    assert Path('bag.mcap').stat().st_size > 40 * Path('small.mcap').stat().st_size
    for command in ('evaluate', '--truth', '/truth', *more), ('tune', '--truth', files, '-o', 't'):
        whole, kept = (result_of(*command, bag, *config) for bag in ('bag.mcap', 'small.mcap'))
        assert without_sources(whole) == without_sources(kept)


APART = {'tensor_names': ['labels', 'boxes', 'scores'], 'tensor_columns': ['class', 'box', 'score']}


@pytest.mark.parametrize(('preset', 'form'), [*((one, {}) for one in presets()), ('rtdetr', APART)])
def test_every_preset_from_dumps_to_a_tuned_file(preset, form):
    settings = small(preset, backend='cpu', **form)
    Path('model.yaml').write_text(dump_config(settings))
    post, size, expected = Postprocessor(settings), (240, 320), []
    Path('dumps').mkdir()
    for seed in range(3):
        frame = planted_frame(settings, 4, seed)
        if form:
            frame['labels'] = frame['labels'].astype(np.int64)
        expected.append(found := post(frame, size))
        names = np.array(settings.class_names)[found.labels]
        extras = {'image_hw': size} if settings.sensor == 'camera' else {}
        np.savez(f'dumps/{seed}.npz', **frame, **extras, gt_boxes=found.boxes, gt_names=names)
    config = '--config', 'model.yaml'
    succeeds('pack', 'dumps', '-o', 'bag')
    succeeds('replay', 'bag', *config, '--candidates', '-o', 'small')
    for bag in 'bag', 'small':
        succeeds('replay', bag, *config, '-o', 'out', '--force')
        assert_published('out', expected, settings)
    result = result_of('evaluate', 'small', *config, '--truth', '/truth', '--report', 'report.html')
    assert counts(result) == (sum(map(len, expected)), 0, 0)
    tuning = result_of('tune', 'small', *config, '--truth', '/truth', '-o', 'tuned.yaml')
    again = result_of('evaluate', 'bag', '--config', 'tuned.yaml', '--truth', '/truth')
    assert again['hits'] > 0 and again['classes'] == tuning['parts']['all']['after']['classes']


@pytest.mark.parametrize('build', [builders.isaac_list, builders.isaac5_list])
def test_a_graphs_padded_candidates_in_isaacs_lists(build):
    kept = candidates_of(camera_tensors(PICTURE), None)
    kept |= {
        name: np.pad(kept[name], [(0, 50), (0, 0)], constant_values=7) for name in (PAIRS, ROWS)
    }
    message = build({name: part[None] for name, part in kept.items()}, builders.header())
    frame = '/tensor_pub', builders.type_name(message), SECOND, serialize_message(message)
    record(Path('bag'), [frame])
    assert 'has no camera_info' in fails('replay', 'bag', *CAMERA, '-o', 'out', '--skip-bad-frames')
    record(Path('info'), [camera_info(SECOND, (64, 64))])
    succeeds('replay', 'bag', 'info', *CAMERA, '--candidates', '-o', 'small')
    succeeds('replay', 'small', *CAMERA, '-o', 'out')
    assert arrays_of(Path('out'))[0].boxes.tolist() == [[8, 16, 32, 48]]
    assert len(messages_of(Path('small'), '/candidates')[0][3]) < len(frame[3]) - 1000


def test_dumps_of_candidates_are_packed():
    Path('dumps').mkdir()
    np.savez('dumps/a.npz', **candidates_of(camera_tensors(PICTURE)))
    assert '1 camera frames' in succeeds('pack', 'dumps', '-o', 'bag')
    succeeds('pack', 'dumps', '-o', 'bag', *CAMERA, '--force')
    succeeds('replay', 'bag', *CAMERA, '-o', 'out')
    assert arrays_of(Path('out'))[0].boxes.tolist() == [[32, 64, 128, 192]]


@pytest.mark.parametrize(
    ('whole_frames', 'has_info', 'read'),
    [(10, True, '/cam/tensors'), (6, True, '/cam/candidates'), (10, False, '/cam/candidates')],
)
def test_a_sensor_that_was_recorded_both_ways(whole_frames, has_info, read):
    frame, stamps = camera_tensors(PICTURE), range(SECOND, 11 * SECOND, SECOND)
    messages = [cloud(stamp, frame, '/cam/tensors') for stamp in stamps[:whole_frames]]
    messages += [cloud(stamp, candidates_of(frame), '/cam/candidates') for stamp in stamps]
    record(Path('bag'), [camera_info(1, (256, 256), '/cam/camera_info')] * has_info + messages)
    assert f'{read} (10 frames) is read' in succeeds('replay', 'bag', *CAMERA, '-o', 'out')
    assert [one.boxes[0, 0] for one in arrays_of(Path('out'))] == [32] * 10


def test_two_sensors_are_a_question_and_another_model_is_named():
    kept = candidates_of(camera_tensors(PICTURE))
    record(
        Path('bag'), [cloud(1, kept, '/a/candidates'), tensors(1, PICTURE, 'camera', '/b/tensors')]
    )
    assert 'choose with --topic' in fails('replay', 'bag', *CAMERA, '-o', 'out')
    assert 'from another model' in fails('replay', 'bag', '--config', 'yolov8', '-o', 'out')


def test_a_bag_is_not_counted_beside_its_own_candidates():
    scene_bag(Path('bag'), street(0, 3))
    succeeds('replay', 'bag', *LIDAR, '--candidates', '-o', 'small')
    assert 'the same frames' in fails('evaluate', 'bag', 'small', *LIDAR, '--truth', '/truth')
    same = result_of('compare', 'bag', 'small', '--old', 'lidar.yaml', '--new', 'lidar.yaml')
    assert same['unchanged'] == same['old'] == same['new'] > 0


@pytest.mark.parametrize(
    'command',
    [
        ('replay', *CAMERA, '-o', 'out'),
        ('replay', *CAMERA, '-o', 'out', '--candidates'),
        ('evaluate', *CAMERA, '--truth', '/truth'),
        ('tune', *CAMERA, '--truth', '/truth', '-o', 'out'),
        ('compare', '--old', 'camera.yaml', '--new', 'camera.yaml', '--set-new', 'nms_eta=0.9'),
        ('extract', *CAMERA, '-o', 'out'),
    ],
    ids=lambda command: command[0],
)
def test_a_threshold_under_the_floor_is_refused(command):
    candidate_bag(street(0, 4, 'camera'))
    said = fails(*command, 'bag', '--set', 'class_score_threshold.Car=0.01', '--skip-bad-frames')
    assert 'under the floor of the candidates, 0.05' in said and not Path('out').exists()


@pytest.mark.parametrize('made_with', [{'candidate_min_score': 0.6}, {'candidate_min_score': 0.9}])
def test_tuning_and_curves_start_at_the_floor(made_with):
    candidate_bag(street(0, 20, 'camera'), score_threshold=0.6, **made_with)
    options = 'bag', *CAMERA, '--truth', '/truth', '--set', 'score_threshold=0.8'
    result = result_of('tune', *options, '-o', 'tuned.yaml', '--min-labels', 1)
    assert result['lowest_score'] == 0.6 and 'starts at 0.6' in ' '.join(result['notes'])
    assert 0.6 <= min(own['after']['score'] for own in result['classes'].values()) < 0.8
    again = result_of('evaluate', 'bag', '--config', 'tuned.yaml', *options[3:5], '--report', 'r')
    assert again['classes'] == result['parts']['all']['after']['classes']


def test_shrinking_keeps_a_threshold_under_the_usual_floor():
    scene_bag(Path('bag'), [([('Car', car(9), 0.02)], [('Car', car(9))])])
    low = *LIDAR, '--set', 'score_threshold=0.01'
    succeeds('replay', 'bag', *low, '--candidates', '-o', 'small')
    assert counts(result_of('evaluate', 'small', *low, '--truth', '/truth')) == (1, 0, 0)


def test_the_memory_limit_counts_bytes(monkeypatch):
    scene_bag(Path('bag'), street(0, 20))
    monkeypatch.setattr(reading, 'MAX_CANDIDATE_BYTES', 5000)
    command = 'tune', 'bag', *LIDAR, '--truth', '/truth', '-o', 'tuned.yaml'
    assert 'raise --min-score' in fails(*command)
    succeeds(*command, '--min-score', 0.75)
    succeeds('replay', 'bag', *LIDAR, '--candidates', '-o', 'small')


def test_kittis_extras_and_names_survive():
    labels = kitti_line('Car', car(10), (0, 0, 99, 99)) + kitti_line('Van', car(20, 5))
    save_kitti({name: labels + dont_care(0, 0, 400, 400) for name in ('a', 'b')})
    found = [('Car', box, 0.9) for box in (car(10), car(20, 5), car(20, 12), car(30, -9))]
    succeeds('pack', save_dumps({'a': found, 'b': found}), '-o', 'bag', '--truth', 'kitti')
    succeeds('replay', 'bag', *LIDAR, '--candidates', '-o', 'small')
    for truth in '/truth', 'kitti':
        options = *LIDAR, '--truth', truth, '--protocol', 'kitti'
        whole, kept = (result_of('evaluate', bag, *options) for bag in ('bag', 'small'))
        assert counts(kept) == (2, 0, 2) and without_sources(whole) == without_sources(kept)


def test_a_companions_labels_and_poses_go_into_the_small_bag():
    frames, raw = [], [transforms(('base', 'sensor', (1, 0, 0), (0, 0, 0, 1)))]
    for step in range(30):
        stamp = SECOND + step * SECOND // 10
        frames.append(tensors(stamp, [('Car', car(49 - step), 0.9)]))
        raw.append(transforms(('map', 'base', (step, 0, 0), (0, 0, 0, 1)), stamp=stamp))
        raw.append(array(stamp, [('Car', car(50))], frame_id='map'))
    record(Path('frames'), frames)
    record(Path('raw'), raw)
    for stretch, hits in ((), 30), (('--start', 1.5, '--end', 2), 5):
        succeeds(
            'replay', 'frames', 'raw', *LIDAR, '--candidates', '-o', 'small', '--force', *stretch
        )
        kept = result_of('evaluate', 'small', *LIDAR, '--truth', '/truth')
        whole = result_of('evaluate', 'frames', 'raw', *LIDAR, '--truth', '/truth', *stretch)
        assert counts(kept) == (hits, 0, 0) and without_sources(whole) == without_sources(kept)


def test_bags_whose_frames_would_mix_are_not_shrunk_into_one():
    for name, start in ('a', SECOND), ('b', SECOND), ('c', 9 * SECOND):
        scene_bag(Path(name), street(0, 3), start=start)
    assert 'one at a time' in fails('replay', 'a', 'b', *LIDAR, '--candidates', '-o', 'small')
    assert '6 frames' in succeeds('replay', 'a', 'c', *LIDAR, '--candidates', '-o', 'small')


@pytest.fixture(params=['whole', 'candidates'])
def record_frames(request):
    def write(*frames, info=None):
        kept = [
            candidates_of(one, None) if request.param == 'candidates' else one for one in frames
        ]
        messages = [cloud(second * SECOND, frame) for second, frame in enumerate(kept, 1)]
        messages += [array(n * SECOND, PICTURE, 'camera') for n in range(1, len(frames) + 1)]
        record(Path('bag'), [info or camera_info(1), *messages])

    return write


def test_non_finite_values_and_tight_caps_are_reported(record_frames):
    crowd = [('Car', [x, 0, x + 9, 9], 0.9) for x in range(0, 50, 10)]
    spoilt = camera_tensors(PICTURE + crowd[:1])
    spoilt['output0'][0, 0, 2] = np.nan
    record_frames(spoilt, camera_tensors(crowd), camera_tensors(crowd))
    options = 'bag', *CAMERA, '--set', 'keep_top_k=2', '--force'
    assert 'WARNING' not in succeeds('replay', 'bag', *CAMERA, '-o', 'out', '--start', 1.5)
    for command in (
        ('replay', *options, '-o', 'out'),
        ('replay', *options, '-o', 'out', '--candidates'),
        ('evaluate', *options, '--truth', '/truth'),
        ('tune', *options, '--truth', '/truth', '-o', 'tuned.yaml'),
        (
            'compare',
            'bag',
            '--old',
            'camera.yaml',
            '--new',
            'camera.yaml',
            '--set-new',
            'keep_top_k=2',
        ),
    ):
        said = succeeds(*command)
        assert 'WARNING: bag: non-finite values in 1 of the frames' in said
        assert 'keep_top_k cuts scores of 0.5 or more in 2 of the frames' in said


@pytest.mark.parametrize(
    ('info', 'warning'),
    [
        (camera_info(1, (256, 256)), 'camera_info says 256 x 256, and image_size 64 x 64'),
        (
            camera_info(1, frame_id='rear'),
            "tensors are from 'sensor', but camera_info from ['rear']",
        ),
    ],
    ids=['size', 'frame_id'],
)
def test_a_camera_info_that_contradicts(record_frames, info, warning):
    record_frames(camera_tensors(PICTURE), info=info)
    assert warning in succeeds('replay', 'bag', *CAMERA, '--set', 'image_size=[64,64]', '-o', 'out')
    assert arrays_of(Path('out'))[0].boxes[0, 0] == (32 if 'says' in warning else 8)


@pytest.mark.parametrize(('scale', 'cause'), [(0, 'all 0'), (1 / 128, 'lies from 0 to 1')])
def test_a_dead_or_misread_frame_stops_the_command_or_is_counted(record_frames, scale, cause):
    good, bad = camera_tensors(PICTURE), camera_tensors(PICTURE)
    bad['output0'][0, : 4 if scale else None] *= scale
    record_frames(bad, good)
    for command in ('replay', '-o', 'out', '--candidates'), ('evaluate', '--truth', '/truth'):
        assert cause in fails(*command, 'bag', *CAMERA)
        said = succeeds(*command, 'bag', *CAMERA, '--skip-bad-frames')
        assert 'Bad frames skipped: 1' in said and ('does not fit the model' in said) == bool(scale)
    assert '1 of 2 labelled frames had no answer' in said
