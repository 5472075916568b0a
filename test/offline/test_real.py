"""Real KITTI and COCO frames along the whole path, into a running node."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, PointCloud2
from vision_msgs.msg import Detection2DArray, Detection3DArray

from detpost_ros.core import load_settings
from detpost_ros.offline.bags.parallel import Workers
from detpost_ros.offline.bags.recording import Job
from detpost_ros.offline.configs import Config
from detpost_ros.offline.datasets.loading import TruthOptions, load_dataset
from detpost_ros.offline.ground_truth import read_truth
from detpost_ros.offline.metrics.kernels import FALSE_ALARM, HIT
from detpost_ros.offline.metrics.protocol import Protocol
from detpost_ros.offline.tuning.objective import Objective
from detpost_ros.offline.tuning.tune import tune
from detpost_ros.offline.tuning.tuner import Search
from test.nodes.harness import Peer

from .support import arrays_of, counts, messages_of, result_of, succeeds
from .test_coco_ap import pycocotools_figures, twelve_figures

CPU = '--set', 'backend=cpu'
EVERY = ['score_threshold=0.001', 'multi_label=true']
# The preset, what describes the model, and the AP and AP50 of its upstream's own post-processing.
CAMERA_SETS = {
    'coco_yolov8n': ('yolov8', EVERY, 0.403, 0.556),
    'coco_yolov5n': (
        'yolov5_raw',
        [*EVERY, 'nms_threshold=0.6', 'tensor_names=[p3,p4,p5]'],
        0.360,
        0.503,
    ),
    'coco_yolox_nano': (
        'yolox',
        ['score_threshold=0.001', 'nms_threshold=0.65', 'input_size=[416,416]'],
        0.270,
        0.376,
    ),
}


def sets(texts):
    return [word for text in texts for word in ('--set', text)]


def assert_the_node_publishes_the_replay(sensor):
    succeeds('replay', 'bag', '--config', 'tuned.yaml', '-o', 'tuned')
    array_type = Detection3DArray if sensor == 'lidar' else Detection2DArray
    expected = [
        deserialize_message(m[3], array_type) for m in messages_of(Path('tuned'), '/detections')
    ]
    frames = [{'tensors': message[3]} for message in messages_of(Path('bag'), '/tensors')]
    with Peer(sensor) as peer:
        peer.start('--params-file', Path('tuned.yaml').resolve()).watch().advertise(
            'tensors', PointCloud2
        )
        if sensor == 'camera':
            peer.advertise('camera_info', CameraInfo)
            infos = messages_of(Path('bag'), '/camera_info')
            frames = [{'camera_info': info[3], **frame} for info, frame in zip(infos, frames)]
        for frame, array in zip(frames, expected, strict=True):
            # The two topics race, so a frame is sent until its own image size has been heard.
            peer.connect(frame, lambda array=array: array in peer.arrays)
    assert sum(len(array.detections) for array in expected) > 40


def test_kitti_labels_equal_openpcdets_conversion(shared):
    for frame in read_truth(shared / 'real/kitti', in_3d=True).frames:
        dump = np.load(shared / f'real/kitti_pillars_int8/{frame.name}.npz')
        assert frame.classes == dump['gt_names'].tolist()
        np.testing.assert_allclose(frame.boxes[:, :6], dump['gt_boxes'][:, :6], atol=1e-4)
        # OpenPCDet takes the two sensors' axes to be exactly aligned.
        turns = np.exp(1j * (frame.boxes[:, 6] - dump['gt_boxes'][:, 6]))
        np.testing.assert_allclose(turns, 1, atol=0.02)


def test_kitti_from_dumps_to_a_tuned_node(shared):
    dumps, kitti = shared / 'real/kitti_pillars_int8', shared / 'real/kitti'
    succeeds('pack', dumps, '-o', 'bag', '--scans', kitti / 'velodyne_fov')
    config, truth = ('--config', 'pointpillars_kitti', *CPU), ('--truth', kitti)
    succeeds('replay', 'bag', *config, '-o', 'out')
    for found, path in zip(arrays_of(Path('out')), sorted(dumps.iterdir()), strict=True):
        np.testing.assert_allclose(
            found.boxes[:, :6], np.load(path)['default_boxes'][:, :6], atol=1e-4
        )

    result = result_of('evaluate', 'bag', *config, *truth, '--report', 'report.html')
    assert [counts(own)[:2] for own in result['classes'].values()] == [(45, 8), (6, 2), (3, 2)]
    assert Path('report.html').read_text().count('<image') == 8
    assert (
        result_of('evaluate', 'out', '--detections', '/detections', *truth)['classes']
        == result['classes']
    )
    # The dumps' own labels lack the DontCare regions, and the image's edges.
    assert (
        result_of('evaluate', 'bag', *config, '--truth', '/truth')['false_alarms']
        > result['false_alarms']
    )

    parts = result_of('tune', 'bag', *config, *truth, '-o', 'tuned.yaml', '--min-labels', 3)[
        'parts'
    ]
    assert parts['held-out']['after']['f1'] > parts['held-out']['before']['f1'] + 0.2
    again = result_of('evaluate', 'bag', '--config', 'tuned.yaml', *truth)
    assert again['classes'] == parts['all']['after']['classes']
    assert_the_node_publishes_the_replay('lidar')


def test_coco_from_dumps_to_a_tuned_node(shared):
    street = shared / 'real/coco_street'
    succeeds('pack', shared / 'real/coco_yolov8n', '-o', 'bag', '--images', street / 'images')
    options = '--config', 'yolov8', *CPU, '--truth', street / 'instances.json'
    parts = result_of('tune', 'bag', *options, '-o', 'tuned.yaml')['parts']
    assert parts['fit']['after']['f1'] > parts['fit']['before']['f1']
    again = result_of(
        'evaluate', 'bag', '--config', 'tuned.yaml', *options[-2:], '--report', 'report.html'
    )
    assert again['classes'] == parts['all']['after']['classes']
    assert Path('report.html').read_text().count('<image') == 8
    assert_the_node_publishes_the_replay('camera')


@pytest.mark.parametrize('name', CAMERA_SETS)
def test_coco_ap(shared, name):
    preset, model, ap, ap50 = CAMERA_SETS[name]
    labels = shared / 'real/coco_street/instances.json'
    succeeds('pack', shared / 'real' / name, '-o', 'bag')
    options = '--config', preset, *CPU, *sets(model), '--truth', labels
    result = result_of('evaluate', 'bag', *options, '--coco-results', 'found.json')
    reference = pycocotools_figures(labels, 'found.json')
    np.testing.assert_allclose(twelve_figures(result), reference.stats, rtol=0, atol=1e-12)
    assert (result['ap'], result['ap50']) == pytest.approx((ap, ap50), abs=0.005)


def f1_by_threshold(dataset, thresholds):
    """Count what each single threshold would keep of the detections from 0.05 up."""
    scorer = dataset.scorer()
    matched = scorer.match(dataset.found)
    scores = np.concatenate([one.detections.scores for one in matched])
    outcomes = np.concatenate([one.outcomes[:, 0] for one in matched])
    hits, false_alarms = (
        (scores[outcomes == kind] > thresholds[:, None]).sum(axis=1) for kind in (HIT, FALSE_ALARM)
    )
    return 2 * hits / (hits + false_alarms + sum(one.label_counts[0] for one in matched))


@pytest.mark.parametrize(
    'name, labels, preset, model',
    [
        ('kitti_pillars_int8', 'kitti', 'pointpillars_kitti', {}),
        ('coco_yolov8n', 'coco_street/instances.json', 'yolov8', {}),
        (
            'coco_yolov5n',
            'coco_street/instances.json',
            'yolov5_raw',
            {'tensor_names': ['p3', 'p4', 'p5']},
        ),
        ('coco_yolox_nano', 'coco_street/instances.json', 'yolox', {'input_size': [416, 416]}),
    ],
)
def test_tuning_is_no_worse_than_the_best_single_threshold(shared, name, labels, preset, model):
    succeeds('pack', shared / 'real' / name, '-o', 'bag')
    config = Config(load_settings(preset, score_threshold=0.05, **model))
    job = Job(config.settings, search_floor=0.05)
    truth = TruthOptions(str(shared / 'real' / labels))
    dataset = load_dataset([Path('bag')], [job], truth, Protocol, Workers())
    thresholds, gains = np.arange(0.05, 1, 0.001), []
    for seed in range(12):
        order = np.random.default_rng(seed).permutation(len(dataset.pairs))
        shuffled = replace(dataset, pairs=[dataset.pairs[index] for index in order])
        fit, held_out = (
            f1_by_threshold(shuffled.part(part, 0.3), thresholds) for part in ('fit', 'held-out')
        )
        tuned = tune(shuffled, Search(Objective()), config)[1]['parts']['held-out']['after']['f1']
        gains.append(tuned - held_out[fit == fit.max()].mean())
    assert np.mean(gains) > -0.01


def test_retinanet_with_zero_points_and_anchors_beside_the_dumps(shared):
    dumps = shared / 'real/kitti_retinanet_fpnlite'
    model = [
        'class_names=[car,bike,truck,bus,taxi,pickup,trailer]',
        'tensor_names=[cls_logits,box_encodings]',
        f'anchors_file={dumps / "anchors.npz"}',
        'background_column=true',
        'delta_order=yxhw',
        'delta_weights=[10,10,5,5]',
        'input_size=[320,320]',
        'resize=stretch',
        'score_threshold=0.25',
    ]
    config, truth = (
        ('--config', 'retinanet_torchvision', *CPU, *sets(model)),
        ('--truth', shared / 'real/kitti'),
    )
    succeeds('pack', dumps, '-o', 'bag')
    succeeds('replay', 'bag', *config, '-o', 'out')
    for found, path in zip(arrays_of(Path('out')), sorted(dumps.glob('0*')), strict=True):
        np.testing.assert_allclose(found.scores, np.load(path)['deploy_scores'], atol=1e-6)
    tuning = result_of('tune', 'bag', *config, *truth, '-o', 'tuned.yaml')
    assert tuning['config']['tensor_zero_points'] == [49, 68]
    again = result_of('evaluate', 'bag', '--config', 'tuned.yaml', *truth)
    assert again['classes'] == tuning['parts']['all']['after']['classes']


def test_centerpoints_36_tensors(shared):
    dumps = shared / 'real/nuscenes_centerpoint'
    succeeds('pack', dumps, '-o', 'bag')
    names = [
        f'task{n}_{part}' for n in range(6) for part in ('hm', 'reg', 'height', 'dim', 'rot', 'vel')
    ]
    config = '--config', 'centerpoint_nuscenes', *CPU, '--set', f'tensor_names=[{",".join(names)}]'
    succeeds('replay', 'bag', *config, '-o', 'out')
    (found,) = arrays_of(Path('out'))
    assert len(found.scores) == pytest.approx(
        len(np.load(dumps / 'frame0.npz')['default_scores']), abs=2
    )
