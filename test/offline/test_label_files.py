"""COCO and KITTI files: as other tools save them, and malformed."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detpost_ros.offline.errors import InputError
from detpost_ros.offline.ground_truth import read_truth

from .label_files import CALIBRATION, coco, dont_care, kitti_line, save_coco, save_kitti
from .support import car

LABELS = kitti_line('Car', car(20, 3, 0.3), (10, 20, 40, 60)) + dont_care(1, 2, 3, 4)
TEXT_FORMS = {
    'clean': str,
    'windows': lambda text: '\ufeff' + text.replace('\n', '\r\n'),
    'old mac': lambda text: text.replace('\n', '\r'),
    'tabs': lambda text: text.replace(' ', '\t'),
    'padded': lambda text: '\n  ' + text.replace(' ', '  ').replace('\n', ' \n\n'),
    'no-break spaces': lambda text: text.replace(' ', '\u00a0'),
    'no last newline': str.rstrip,
    'lower case': lambda text: text.replace('DontCare', 'dontcare'),
    'tracking names': lambda text: text.replace('R0_rect:', 'R_rect'),
}


@pytest.mark.parametrize('form', TEXT_FORMS.values(), ids=TEXT_FORMS)
def test_kitti_as_it_is_saved(form):
    folder = save_kitti({'000001': form(LABELS)}, form(CALIBRATION))
    (folder / 'label_2/._000001.txt').write_bytes(b'\0\5\xff')  # what macOS leaves on a stick
    (frame,) = read_truth(folder, in_3d=True).frames
    assert (frame.name, frame.classes, frame.ignored.tolist()) == (
        '000001',
        ['Car'],
        [[1, 2, 3, 4]],
    )
    np.testing.assert_allclose(frame.boxes, [car(20, 3, 0.3)], atol=1e-4)
    assert read_truth(folder / 'label_2', in_3d=False).frames[0].boxes.tolist() == [
        [10, 20, 30, 40]
    ]


def test_kitti_with_scores_spaced_names_an_empty_frame_and_images():
    scored = kitti_line('straßen bahn', car(9)).replace('\n', ' 0.9\n')
    folder = save_kitti({'10': scored, '9': ''})
    (folder / 'image_2').mkdir()
    Image.new('RGB', (64, 48)).save(folder / 'image_2/9.PNG')
    empty, frame = read_truth(folder, in_3d=True).frames
    assert (empty.boxes.shape, empty.view) == ((0, 7), (48, 64))
    assert (frame.classes, frame.view) == (['straßen bahn'], (400, 1000))


@pytest.mark.parametrize(
    'labels, calibration, message',
    [
        ('\n' + LABELS[:30], CALIBRATION, r'label_2/a.txt:2: .* 15 fields .* has 6'),
        (LABELS.replace('.', ','), CALIBRATION, r"a.txt:1: truncated is '0,00'.*decimal point"),
        (LABELS.replace('1.5000', 'nan'), CALIBRATION, "a.txt:1: height is 'nan'"),
        (LABELS.replace('1.5000', '-1'), CALIBRATION, 'a.txt:1: .* no 3D box'),
        (LABELS.replace('Car', 'vélo').encode('cp1252'), CALIBRATION, 'a.txt is not UTF-8'),
        ('0 0.5 0.5 0.1 0.1', CALIBRATION, 'this line has 5'),
        (LABELS, CALIBRATION.replace('P2', 'P3'), 'calib/a.txt has no line for P2'),
        (LABELS, CALIBRATION.replace('rect: 1', 'rect:'), 'calib/a.txt:2: R0_rect has 8 numbers'),
        (LABELS, CALIBRATION.replace('-1', '0'), 'are not rotations'),
    ],
)
def test_malformed_kitti_names_the_line(labels, calibration, message):
    with pytest.raises(InputError, match=message):
        read_truth(save_kitti({'a': labels}, calibration), in_3d=True)


def test_kitti_needs_its_calibration_for_3d_only():
    folder = save_kitti({'a': LABELS})
    (folder / 'calib/a.txt').unlink()
    assert read_truth(folder, in_3d=False).frames[0].classes == ['Car']
    with pytest.raises(InputError, match=r'need a calibration, .*calib/a.txt'):
        read_truth(folder, in_3d=True)


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
@pytest.mark.parametrize(
    'changes',
    [
        {},
        {'images': {'file_name': 'C:\\data\\val\\a.JPG', 'height': '128', 'width': 128.0}},
        {'annotations': {'image_id': '7', 'category_id': 1.0, 'bbox': ['10', 20.0, 30, 40]}},
        {'annotations': {'area': None, 'iscrowd': False, 'segmentation': []}},
        {'annotations': {'area': 0, 'iscrowd': '0'}},
    ],
)
def test_coco_as_it_is_saved(encoding, changes):
    document = coco(categories={'name': 'vélo'}, **changes)
    text = json.dumps(document, indent=2, ensure_ascii=False).replace('\n', '\r\n')
    Path('labels.json').write_bytes(text.encode(encoding))
    (frame,) = read_truth(Path('labels.json'), in_3d=False).frames
    assert (frame.name, frame.image_size, frame.classes) == ('a', (128, 128), ['vélo'])
    assert (frame.boxes.tolist(), frame.areas[0], frame.crowds[0]) == ([[10, 20, 30, 40]], 1200, 0)


@pytest.mark.parametrize(
    'document, message',
    [
        (coco(annotations={'bbox': [1, 2, 3]}), r'annotations\[0\]: bbox is \[1, 2, 3\]'),
        (coco(annotations={'bbox': [1, 2, -3, 4]}), r'annotations\[0\]: bbox is'),
        (coco(annotations={'bbox': [1, 2, float('nan'), 4]}), r'annotations\[0\]: bbox is'),
        (coco(annotations={'bbox': [1, 2, None, 4]}), r'annotations\[0\]: bbox is'),
        (coco(annotations={'image_id': 8}), 'image_id 8 is not defined'),
        (coco(annotations={'category_id': None}), 'None is not an id'),
        (coco(categories={'id': 5}), r'categories\[1\]: id 5 is used twice'),
        (coco() | {'images': [{'id': 7}]}, r"images\[0\] has no 'file_name'"),
        ([{'image_id': 7, 'score': 1}], "not a COCO label file: it has no list 'images'"),
    ],
)
def test_malformed_coco_names_the_entry(document, message):
    with pytest.raises(InputError, match=message):
        read_truth(save_coco(document), in_3d=False)


def test_cut_off_json_names_the_line():
    Path('labels.json').write_text(json.dumps(coco(), indent=1)[:40])
    with pytest.raises(InputError, match=r'labels.json is not valid JSON: .* line \d'):
        read_truth(Path('labels.json'), in_3d=False)
