"""`detpost pack`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from detpost_ros.core import Postprocessor, load_settings
from detpost_ros.messages.tensors import read_tensors
from detpost_ros.offline.bags.info import BAG_INFO, STRING, read_info, write_info

from .label_files import coco, save_coco, save_dumps
from .support import (
    SECOND,
    arrays_of,
    camera_tensors,
    car,
    counts,
    fails,
    messages_of,
    record,
    result_of,
    succeeds,
)

BOX = [10, 20, 40, 60]
BYTES = np.zeros((1, 2, 3), 'i1')


def packed_tensors(bag='bag'):
    return [read_tensors(raw, kind) for _, kind, _, raw in messages_of(Path(bag), '/tensors')]


@pytest.mark.parametrize('output', ['bag', 'bag.mcap', 'bag.db3'])
def test_tensors_arrive_unchanged_in_natural_order(output):
    random = np.random.default_rng(0)
    Path('dumps').mkdir()
    frames = []
    for number in (2, 10, 11):
        frames.append(
            {
                'a': random.random((1, 3, 4, 5)).astype('f2'),
                'b': random.integers(-9, 9, (1, 5, 4, 3), 'i1').transpose(0, 3, 1, 2),
                'c': random.random((1, 7, 2)).astype('>f4'),
            }
        )
        np.savez(
            f'dumps/frame{number}.npz',
            **frames[-1],
            boxes=np.zeros((number, 4)),
            meta={},
            a_scale=[number, 2],
        )
    np.savez('dumps/anchors.npz', anchors=np.zeros((5000, 4)))

    said = succeeds('pack', 'dumps', '-o', output, '--rate', 4, '--frame-id', 'top')
    assert 'left out (--tensors chooses): boxes' in said and 'not frames: anchors.npz' in said
    packed = packed_tensors(output)
    assert [frame.header for frame in packed] == [(1, n * SECOND // 4, 'top') for n in range(3)]
    for frame, expected in zip(packed, frames):
        np.testing.assert_equal(frame.tensors, expected)


def test_names_that_are_stamps_become_the_stamps():
    save_dumps({'1700000000.5': [], '1700000000.25': [], '1700000001000000002': []})
    succeeds('pack', 'dumps', '-o', 'bag')
    stamps = [frame.header.stamp - 1700000000 * SECOND for frame in packed_tensors()]
    assert stamps == [SECOND // 4, SECOND // 2, SECOND + 2]


def quantised(scale, zero_point=-128):
    exact = camera_tensors([('Car', [2, 3, 8, 9], 0.8)])['output0']
    stored = np.round(exact / scale + zero_point).clip(max=127).astype('i1')
    return {'out': stored, 'out_scale': np.float32(scale), 'out_zero_point': zero_point}


@pytest.mark.parametrize('scales', [(0.05, 0.05), (0.05, 0.04)])
def test_8_bit_scales_reach_replay(scales):
    Path('dumps').mkdir()
    for index, scale in enumerate(scales):
        np.savez(f'dumps/{index}.npz', **quantised(scale), image_hw=[1280, 1280])
    succeeds('pack', 'dumps', '-o', 'bag')
    assert packed_tensors()[0].tensors['out'].dtype == ('i1' if len(set(scales)) == 1 else 'f4')

    succeeds('replay', 'bag', '--config', 'camera.yaml', '-o', 'out')
    for found, scale in zip(arrays_of(Path('out')), scales, strict=True):
        post = Postprocessor(
            load_settings('camera.yaml', tensor_scales=[scale], tensor_zero_points=[-128])
        )
        expected = post([quantised(scale)['out']], image_size=(1280, 1280))
        assert found.scores == pytest.approx([0.8], abs=0.003)
        np.testing.assert_allclose(found.boxes, expected.boxes, rtol=1e-6)


def test_labels_in_the_dumps_become_a_topic():
    save_dumps({'a': [('Car', car(10), 0.9)]}, gt_names=['car', 'car'], gt_boxes=[car(10), car(30)])
    succeeds('pack', 'dumps', '-o', 'bag')
    assert counts(result_of('evaluate', 'bag', '--config', 'lidar.yaml', '--truth', '/truth')) == (
        1,
        1,
        0,
    )


def test_packed_coco_labels_keep_crowds_ids_and_sizes():
    document = coco()
    crowd = {'id': 2, 'image_id': 7, 'category_id': 1, 'bbox': [60, 60, 60, 60], 'iscrowd': 1}
    document['annotations'].append(crowd)
    found = [('Car', BOX, 0.9), ('Car', [70, 70, 80, 80], 0.8), ('Pedestrian', BOX, 0.7)]
    save_dumps({'a': found, 'unlabelled': found}, 'camera')
    Path('images').mkdir()
    Image.new('RGB', (128, 128)).save('images/unlabelled.png')
    succeeds('pack', 'dumps', '-o', 'bag', '--truth', save_coco(document), '--images', 'images')

    results = []
    for truth in ('/truth', 'labels.json'):
        result = result_of(
            'evaluate',
            'bag',
            '--config',
            'camera.yaml',
            '--truth',
            truth,
            '--coco-results',
            'found.json',
        )
        assert (counts(result), result['frames']['frames_without_labels']) == ((1, 0, 1), 1)
        results.append((result['classes'], Path('found.json').read_text()))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    'extras, options, message',
    [
        (
            {'image_hw': [480, 640]},
            ['--truth', 'labels.json'],
            '(480, 640), and the labels for one of (128, 128)',
        ),
        ({'image_hw': [480, 640, 3]}, [], 'a.npz: image_hw is [480, 640, 3]'),
        ({'b': BYTES, 'b_scale': [1, 2]}, [], 'a.npz: b needs one positive scale'),
        ({'b': BYTES, 'b_scale': 1, 'c': BYTES}, [], 'a.npz: c has 8 bits, but no c_scale'),
        ({'gt_names': ['a'], 'gt_boxes': [[1, 2, 3]]}, [], 'a.npz: gt_boxes is [1, 3]'),
        ({}, ['--tensors', 'output'], "no array 'output'; the nearest is 'output0'"),
        ({}, ['--images', 'dumps'], 'no dump (a) is named like any in dumps/*.jpg'),
    ],
)
def test_refusals_name_the_file(extras, options, message):
    save_dumps({'a': []}, 'camera', **extras)
    save_coco(coco())
    assert message in fails('pack', 'dumps', '-o', 'bag', *options)
    assert not Path('bag').exists()


def test_a_damaged_dump_and_one_that_lacks_a_tensor_are_not_skipped():
    save_dumps({'a': [], 'b': [], 'c': []})
    np.savez('dumps/c.npz', num_boxes=np.zeros(1, 'i4'))
    assert "c.npz: there is no array 'output_boxes'" in fails('pack', 'dumps', '-o', 'bag')
    Path('dumps/c.npz').write_bytes(Path('dumps/a.npz').read_bytes()[:100])
    assert 'c.npz: File is not a zip file' in fails('pack', 'dumps', '-o', 'bag')


def test_a_bag_of_a_later_format_is_refused():
    later = write_info({}).replace(b'"format_version": 1', b'"format_version": 2')
    assert read_info(write_info({})) == {'format_version': 1}
    record(Path('bag'), [(BAG_INFO, STRING, 1, later)])
    assert 'format_version is 2' in fails('replay', 'bag', '--config', 'lidar.yaml', '-o', 'out')
