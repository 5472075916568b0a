"""The HTML report, read with a parser."""

import base64
import io
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image as ImageMessage

from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD
from detpost_ros.messages.tensors import IMAGE
from detpost_ros.offline.bags.sensor_messages import write_scan
from test.messages import builders

from .label_files import coco, save_coco, save_dumps
from .support import SECOND, array, camera_info, car, fails, record, scene_bag, succeeds, tensors


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(Path(path).read_text(encoding='utf-8'))

    def handle_starttag(self, tag, attributes):
        self.elements.append({'tag': tag, **dict(attributes)})

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, tag, css=None):
        return [e for e in self.elements if e['tag'] == tag and css in (None, e.get('class'))]

    def corners(self, tag, css):
        return [
            np.array([point.split(',') for point in element['points'].split()], float)
            for element in self.all(tag, css)
        ]

    def pictures(self):
        data = (base64.b64decode(element['href'].split(',')[1]) for element in self.all('image'))
        return [np.asarray(Image.open(io.BytesIO(one))) for one in data]


class Page(Parsed):
    """The report of an evaluation of `bag`."""

    def __init__(self, *words, sensor='lidar', truth='/truth'):
        config = '--config', f'{sensor}.yaml'
        succeeds(
            'evaluate', 'bag', *config, '--truth', truth, '--report', 'r.html', '--force', *words
        )
        super().__init__('r.html')


def scan(stamp, points, topic='/points'):
    return topic, POINT_CLOUD, stamp, write_scan(Header.at(stamp, 'sensor'), np.array(points))


def test_the_worst_frames_come_first_with_each_kind_of_box():
    hit, label = ('Car', car(10), 0.9), ('Car', car(10))
    worst = [hit, ('Car', car(20), 0.8), ('Car', car(30), 0.8)], [label, ('Car', car(40))]
    scene_bag(Path('bag'), [([hit], [label]), ([], [label]), worst])
    page = Page()
    assert [text for text in page.texts if text.endswith(' s')] == [
        '1.2 s',
        '1.1 s',
    ]
    kinds = Counter(element['class'] for element in Page('--worst', 1).all('polygon'))
    assert kinds == {'box hit': 1, 'box found': 1, 'box miss': 1, 'box false-alarm': 2, 'sensor': 1}


def test_the_curve_goes_past_the_operating_point():
    found = [('Car', car(10), 0.9), ('Car', car(20), 0.6), ('Car', car(30), 0.1)]
    scene_bag(Path('bag'), [(found, [('Car', car(10)), ('Car', car(30))])])
    page = Page()
    ((start, first, second, last),) = page.corners('polyline', 'curve')
    (dot,) = page.all('circle', 'operating')
    assert [float(dot['cx']), float(dot['cy'])] == second.tolist()
    assert last[0] - start[0] == pytest.approx(2 * (first[0] - start[0]))
    assert 'precision 0.500, recall 0.500' in page.texts


def test_precision_and_recall_by_threshold():
    found = [('Car', car(10), 0.9), ('Car', car(20), 0.6), ('Car', car(30), 0.1)]
    scene_bag(Path('bag'), [(found, [('Car', car(10)), ('Car', car(30))])])
    page = Page()
    for name, expected in (('precision', [1, 1 / 2, 2 / 3]), ('recall', [1 / 2, 1 / 2, 1])):
        (line,) = page.corners('polyline', f'rate {name}')
        values = (line[::2] - [42, 180]) / [226, -170]
        np.testing.assert_allclose(values, np.column_stack([[0.9, 0.6, 0.1], expected]), atol=1e-3)
    assert 'threshold 0.3' in page.texts and ' best F1 0.800, at 0.10' in page.texts


def test_a_scan_is_drawn_under_its_boxes():
    frame = [tensors(2 * SECOND, []), array(2 * SECOND, [('Car', car(20, 5))])]
    scans = [scan(2 * SECOND - 10**8, [[5, 0, 0]]), scan(2 * SECOND, [[20, 5, 0], [np.nan, 0, 0]])]
    record(Path('bag'), scans + frame)
    page = Page()
    ((row, column),) = np.argwhere(page.pictures()[0][..., 1])
    (miss,) = page.corners('polygon', 'box miss')
    assert [column / 2, row / 2] == pytest.approx(miss[1:5].mean(axis=0), abs=1)

    record(Path('bag'), [*scans, *frame, scan(2 * SECOND, [[1, 1, 1]], '/rear')], force=True)
    assert 'No background: choose one of /points, /rear with --background.' in Page().texts
    assert len(Page('--background', '/rear').pictures()) == 1
    options = '--config', 'lidar.yaml', '--truth', '/truth', '--report', 'new.html'
    assert 'no sensor_msgs/msg/PointCloud2 on /front' in fails(
        'evaluate', 'bag', *options, '--background', '/front'
    )


def test_labels_and_scans_may_be_in_the_raw_bag():
    record(Path('bag'), [tensors(SECOND, [])])
    record(Path('raw'), [scan(SECOND, [[9, 0, 0]]), array(SECOND, [('Car', car(9))])])
    succeeds(
        'evaluate', 'raw', 'bag', '--config', 'lidar.yaml', '--truth', '/truth', '--report', 'r'
    )
    assert Path('r').read_text().count('<image') == 1


@pytest.mark.parametrize(
    'encoding, pixel, colour',
    [
        ('rgb8', [200, 0, 0], [200, 0, 0]),
        ('bgra8', [0, 0, 200, 9], [200, 0, 0]),
        ('mono8', [200], 200),
        ('yuv422', [9, 200], 200),
        ('yuv422_yuy2', [200, 9], 200),
        ('nv21', [200], 200),
        ('bayer_rggb8', [200], 200),
        ('rgb16', [0] * 6, None),
    ],
)
def test_raw_images(encoding, pixel, colour):
    row = bytes(pixel) * 128 + bytes(8)
    image = ImageMessage(
        header=builders.header(1), height=128, width=128, encoding=encoding, step=len(row)
    )
    picture = '/image', IMAGE, SECOND, serialize_message(builders.with_data(image, row * 128))
    frame = [tensors(SECOND, [], 'camera'), array(SECOND, [('Car', [0, 0, 64, 128])], 'camera')]
    record(Path('bag'), [camera_info(1), picture, *frame])
    page = Page(sensor='camera')
    if colour is None:
        assert any("No background: the image is 'rgb16'" in text for text in page.texts)
    else:
        assert page.pictures()[0][60, 60] == pytest.approx(colour, abs=3)
    assert page.corners('polygon', 'box miss')[0].max(axis=0).tolist() == [210, 420]


def test_names_stay_text_and_nothing_is_fetched():
    name = '<script>alert(1)<\\script>"><img src=x>&amp;\x1b[31m'
    frame = '<b onclick="x">'
    save_dumps({frame: [('Car', [50, 50, 90, 90], 0.9)]}, 'camera', image_hw=[128, 128])
    succeeds('pack', 'dumps', '-o', 'bag')
    save_coco(coco(categories={'name': name}, images={'file_name': f'{frame}.jpg'}))
    options = '--class-map', f'Car={name}'
    page = Page(*options, sensor='camera', truth='labels.json')

    assert name in page.texts and frame in page.texts
    assert not page.all('script') and not page.all('img') and not page.all('link')
    assert not any(
        key in ('src', 'href', 'onclick') for element in page.elements for key in element
    )
    assert '\x1b' not in succeeds(
        'evaluate', 'bag', '--config', 'camera.yaml', '--truth', 'labels.json', *options
    )
