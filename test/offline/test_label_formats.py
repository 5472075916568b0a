"""The same labels as COCO, YOLO, KITTI and OpenPCDet files, and as tools export them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from detpost_ros.offline.errors import InputError
from detpost_ros.offline.ground_truth import read_truth

from .label_files import (
    CALIBRATION,
    coco_of,
    kitti_line,
    save_coco,
    save_dumps,
    save_files,
    save_kitti,
)
from .support import CLASSES, SIDE, car, counts, fails, result_of, street, succeeds

CAMERA = 'evaluate', 'bag', '--config', 'camera.yaml', '--truth'
LIDAR = 'evaluate', 'bag', '--config', 'lidar.yaml', '--truth'
NAMES = ['a b', '007', 'c.1', 'empty']
DATA = 'names:\n  0: Car\n  1: Pedestrian\n  2: Cyclist\n'
SAVED = {
    'windows': lambda text: text.replace('\n', '\r\n').encode('utf-8-sig'),
    'powershell': lambda text: text.replace('\n', '\r\n').encode('utf-16'),
    'old mac': lambda text: text.replace('\n', '\r').encode(),
    'spaced': lambda text: ('# by me\n\n' + text.replace('\n', '  \n\n')).rstrip().encode(),
}


@pytest.fixture
def labels():
    """Pack four camera frames, of which the last shows nothing, and return their labels."""
    scene = street(1, 5, 'camera')[1:]  # no cyclist is labelled, though some are detected
    save_dumps({name: found for name, (found, _) in zip(NAMES, scene)}, 'camera')
    succeeds('pack', 'dumps', '-o', 'bag', '--image-size', f'{SIDE},{SIDE}')
    return {name: rows * (name != 'empty') for name, (_, rows) in zip(NAMES, scene)}


def yolo_lines(rows, end=''):
    shares = [(name, np.divide([x1 + x2, y1 + y2, 2 * (x2 - x1), 2 * (y2 - y1)], 2 * SIDE))
              for name, (x1, y1, x2, y2) in rows]  # fmt: skip
    return ''.join(f'{CLASSES.index(n)} {" ".join(map(str, box))}{end}\n' for n, box in shares)


def yolo_files(labels, folder='yolo/labels', images='yolo/images', end=''):
    texts = {f'{folder}/{name}.txt': yolo_lines(rows, end) for name, rows in labels.items() if rows}
    return texts | {f'{images}/{name}.png': (SIDE, SIDE) for name in labels}


def assert_scores_like_coco(labels, *truth):
    Path('clean.json').write_text(json.dumps(coco_of(labels)))
    clean, result = result_of(*CAMERA, 'clean.json'), result_of(*CAMERA, *truth)
    assert clean['hits'] > 5 and clean['classes']['Cyclist']['false_alarms']
    assert list(result['classes']) == CLASSES
    for key, value in clean.items():
        if isinstance(value, int | float):
            assert result[key] == pytest.approx(value, abs=1e-6), key


@pytest.mark.parametrize(
    'folders, more, truth',
    [
        (('yolo/labels', 'yolo/images'), {}, 'yolo'),
        (('yolo/labels', 'yolo/images'), {'yolo/data.yaml': DATA}, 'yolo/labels'),
        (('yolo/labels', 'yolo/images'), {'yolo/my.yaml': f'names: {CLASSES}'}, 'yolo/my.yaml'),
        (('yolo/labels/val', 'yolo/images/val'), {'yolo/data.yaml': DATA}, 'yolo'),
        (('yolo/valid/labels', 'yolo/valid/images'), {'yolo/data.yaml': DATA}, 'yolo/valid'),
        (('yolo/valid/labels', 'yolo/valid/images'), {}, 'yolo'),
        (('yolo', 'yolo'), {'yolo/classes.txt': '\n'.join(CLASSES)}, 'yolo'),
        (('yolo/obj_train_data',) * 2, {'yolo/obj.names': '\n'.join(CLASSES)}, 'yolo'),
    ],
)
def test_yolo_layouts(labels, folders, more, truth):
    save_files(yolo_files(labels, *folders) | more)
    assert_scores_like_coco(labels, truth)


@pytest.mark.parametrize('form', SAVED.values(), ids=SAVED)
def test_yolo_as_it_is_saved(labels, form):
    files = yolo_files(labels) | {'yolo/data.yaml': DATA}
    save_files({name: form(one) if isinstance(one, str) else one for name, one in files.items()})
    assert_scores_like_coco(labels, 'yolo')


def test_yolo_names_beat_the_detectors_order_and_survive_a_pack(labels):
    swapped = {
        frame: [(CLASSES[1 - CLASSES.index(name)], box) for name, box in rows]
        for frame, rows in labels.items()
    }
    save_files(yolo_files(swapped) | {'yolo/data.yaml': 'names: [Pedestrian, Car, Cyclist]'})
    assert_scores_like_coco(labels, 'yolo')
    shutil.rmtree('yolo')
    save_files(yolo_files(labels))
    succeeds('pack', 'dumps', '-o', 'bag', '--truth', 'yolo', '--force')
    assert_scores_like_coco(labels, '/truth')


def test_yolo_with_scores_keypoints_polygons_or_no_images(labels):
    save_files(yolo_files(labels, end=' 0.9'))
    assert_scores_like_coco(labels, 'yolo')
    save_files(yolo_files(labels, end=' 0.1 0.1 0.9 0.9'))
    save_files({'yolo/data.yaml': f'{DATA}kpt_shape: [2, 2]'})
    assert_scores_like_coco(labels, 'yolo')

    for name, rows in labels.items():
        triangles = [(n, np.divide([a, b, c, b, a, d], SIDE)) for n, (a, b, c, d) in rows]
        lines = [f'{CLASSES.index(n)} {" ".join(map(str, points))}' for n, points in triangles]
        save_files({f'masks/labels/{name}.txt': '\n'.join(lines)})
    assert_scores_like_coco(labels, 'masks')


@pytest.mark.parametrize(
    'text, data, message',
    [
        ('0 64 64 20 20', None, r'a.txt:1: 64, 64, 20, 20 are not shares of the image'),
        ('\n0 0,5 0,5 0,1 0,1', None, r"a.txt:2: a coordinate is '0,5'.*decimal point"),
        ('0,0.5,0.5,0.1,0.1', None, 'separated by spaces, and this line has 1 fields'),
        ('0 0.5 0.5 -0.1 0.1', None, 'no box'),
        ('car 0.5 0.5 0.1 0.1', None, "the class is 'car'"),
        ('3 0.5 0.5 0.1 0.1', DATA, 'class 3 is not among the 3 that are named'),
        ('0 0.5 0.5 0.1 0.1', 'names: car', 'names must be a list'),
        ('0 0.5 0.5 0.1 0.1', 'names: [car', r'data.yaml, line \d: .* from line 1'),
        ('1.5 2 0 4 2 1.5 Car', None, r"a.txt:1: yaw is 'Car'"),
        ('1.5 2 0 4 2 1.5 0', None, 'this line has 7 fields'),
        ('1.5 2 0 4 2 1.5 0 Car 0.9', None, "'Car 0.9' follows the box"),
        ('1,5 2,0 0 4 2 1,5 0 Car', None, 'decimal point'),
    ],
)
def test_malformed_lines_are_named(text, data, message):
    save_files({'set/labels/a.txt': text} | ({'set/data.yaml': data} if data else {}))
    with pytest.raises(InputError, match=message):
        read_truth(Path('set'), in_3d=False)


def test_coco_with_empty_boxes_and_a_quarter_turn(labels):
    document = coco_of(labels)
    masked, turned, *_ = annotations = document['annotations']
    x, y, width, height = masked['bbox']
    masked |= {'bbox': [], 'segmentation': [[x, y, x + width, y, x, y + height]]}
    x, y, width, height = turned['bbox']
    turned['bbox'] = [x + (width - height) / 2, y + (height - width) / 2, height, width]
    turned['attributes'] = {'rotation': 90.0}
    annotations.append({'image_id': 0, 'category_id': 0, 'bbox': [], 'segmentation': []})
    assert_scores_like_coco(labels, save_coco(document))
    assert 'neither a box nor a mask are left out: 1' in succeeds(*CAMERA, 'labels.json')


def test_coco_with_numbers_as_names(labels):
    document = coco_of(labels, names=[0, 1, 2])
    document['images'][1]['file_name'] = 7
    assert_scores_like_coco(labels, save_coco(document))
    save_coco(coco_of(labels, names=['1', '2', '3']))
    assert 'may count from 0 or from 1; name each with --class-map' in fails(*CAMERA, 'labels.json')
    maps = [f'--class-map={number}={name}' for number, name in enumerate(CLASSES, 1)]
    assert_scores_like_coco(labels, 'labels.json', *maps)


def test_coco_with_the_names_that_labelling_tools_give(labels):
    exported = ['a-b_jpg.rf.0a1b2c', '007_PNG.rf.ff', 'c-1_jpg.rf.99', '3fa85f64-empty']
    document = coco_of(dict(zip(exported, labels.values())))
    assert_scores_like_coco(labels, save_coco(document))
    document['images'].append({'id': 9, 'file_name': '007_PNG.rf.ee.jpg'})
    assert "several images for the frame '007'" in fails(*CAMERA, save_coco(document))


@pytest.mark.parametrize(
    'size, gains, shift, options',
    [
        ((640, 640), (5, 5), 0, []),
        ((64, 256), (2, 0.5), 0, ['--truth-resize', 'stretch']),
        ((64, 256), (0.5, 0.5), 96, ['--truth-resize', 'letterbox']),
    ],
)
def test_coco_exported_at_another_size(labels, size, gains, shift, options):
    resized = {
        frame: [(name, box * np.tile(gains, 2) + [shift, 0] * 2) for name, box in rows]
        for frame, rows in labels.items()
    }
    assert_scores_like_coco(labels, save_coco(coco_of(resized, size)), *options)
    if options:
        assert 'give --truth-resize' in fails(*CAMERA, 'labels.json')


@pytest.mark.parametrize('form', [str.encode, *SAVED.values()], ids=['clean', *SAVED])
def test_openpcdet_as_it_is_saved(form):
    text = '10 2 -1 4 2 1.5 0.3 Car\n20.5 0 -1 1 1 1.7 0 3.0 -4e0 traffic cone\n'
    save_files({'custom/labels/a.txt': form(text), 'custom/labels/b.txt': form('')})
    a, b = read_truth(Path('custom'), in_3d=True).frames
    assert (a.name, a.classes, b.boxes.shape) == ('a', ['Car', 'traffic cone'], (0, 7))
    assert a.boxes.tolist() == [car(10, 2, 0.3), [20.5, 0, -1, 1, 1, 1.7, 0]]
    np.testing.assert_equal(a.velocities, [[np.nan, np.nan], [3, -4]])


def test_openpcdet_and_kitti_forms_give_the_same_figures():
    scene = dict(zip('abc', street(2, 3)))
    succeeds('pack', save_dumps({name: one[0] for name, one in scene.items()}), '-o', 'bag')
    for name, (_, rows) in scene.items():
        save_kitti({name: ''.join(kitti_line(*row) for row in rows)})
        lines = [f'{" ".join(f"{v:.4f}" for v in box)} {label}' for label, box in rows]
        save_files({f'custom/labels/{name}.txt': '\n'.join(lines)})
    kitti, custom = (result_of(*LIDAR, one, '--field-of-view', 360) for one in ('kitti', 'custom'))
    assert counts(kitti) == counts(custom) and kitti['hits'] > 8
    assert kitti['ap_3d'] == custom['ap_3d']
    assert 'custom has 3D boxes, and the detections are upright 2D' in fails(*CAMERA, 'custom')


@pytest.mark.parametrize('calibration', ['kitti/calib.txt', 'kitti/calib/rig.txt'])
def test_kitti_with_one_calibration_and_a_class_list(calibration):
    files = {f'kitti/label_2/{name}.txt': kitti_line('Car', car(20, 3)) for name in 'ab'}
    save_files(files | {calibration: CALIBRATION, 'kitti/label_2/classes.txt': 'Car\nFork lift\n'})
    truth = read_truth(Path('kitti'), in_3d=True)
    assert truth.classes == ['Car', 'Fork lift']
    np.testing.assert_allclose([one.boxes[0] for one in truth.frames], [car(20, 3)] * 2, atol=1e-4)
