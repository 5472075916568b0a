"""The example inference node, and the transport set-up that it shares with ours."""

import os
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from sensor_msgs.msg import Image

from detpost_ros.demo import loopback
from detpost_ros.nodes import transport
from test.messages.builders import header, with_data
from test.nodes.frames import contents, yolov8_frame
from test.nodes.harness import Peer, Process


def write_model(path):
    """A 320 x 192 network that finds a car over a 16:9 picture, scored by its input's mean red."""
    onnx = pytest.importorskip('onnx')
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        planted (float[1, 3, 192, 320] images) => (float[1, 84, 1260] output0) {
            zero = Constant<value_int = 0>()
            red = Gather<axis = 1>(images, zero)
            score = ReduceMean<keepdims = 0>(red)
            scores = Mul(score, car)
            output0 = Add(box, scores)
        }""")
    for name, row in ('box', (0, 6, 320, 186, 2, 0)), ('car', (0, 0, 0, 0, 2, 1)):
        planted = yolov8_frame(row)['output0'][..., :1260]
        model.graph.initializer.append(onnx.numpy_helper.from_array(planted, name))
    onnx.save(model, path)


def test_from_an_image_to_detections(tmp_path):
    pytest.importorskip('onnxruntime')
    write_model(tmp_path / 'model.onnx')
    reds = {'bgr8': [0, 0, 255], 'rgb8': [255, 0, 0], 'bgra8': [0, 0, 255, 9], 'mono8': [255]}
    with Peer('camera', name='inference_node').watch() as peer:
        arguments = '-r', f'__ns:={peer.namespace}', '-p', f'model:={tmp_path}/model.onnx'
        peer.process = Process(
            [sys.executable, 'examples/inference_node.py', '--ros-args', *arguments]
        )
        peer.advertise('image', Image)
        for encoding, red in reds.items():
            sizes = {'height': 90, 'width': 160, 'step': 160 * len(red)}
            image = Image(header=header(5, encoding), encoding=encoding, **sizes)
            with_data(image, bytes(red) * 90 * 160)
            array = peer.connect(
                {'image': image}, lambda i=image: peer.arrays[-1].header == i.header
            )
            assert contents(array).boxes.tolist() == [[0, 0, 160, 90]]
            np.testing.assert_allclose(
                contents(array).scores, (180 + 12 * 114 / 255) / 192, atol=1e-3
            )
        assert peer.set(score_threshold=0.99).successful
        peer.connect({'image': image}, lambda: not peer.arrays[-1].detections)


def test_the_shipped_profile_has_the_shared_memory_that_the_tests_run_on():
    def shared_memory(path):
        tags = 'segment_size', 'port_queue_capacity'
        return [int(ElementTree.parse(path).findtext(f'.//{{*}}{tag}')) for tag in tags]

    assert shared_memory(transport.PROFILE) == shared_memory(loopback.PROFILE)


@pytest.mark.parametrize('own', ['', 'mine.xml'])
def test_a_users_own_profile_is_kept(own):
    script = (
        'import os; from detpost_ros.nodes.transport import prepare_for_large_frames as prepare; '
        'prepare(); print(os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"])'
    )
    profiles = {'FASTRTPS_DEFAULT_PROFILES_FILE': own, 'FASTDDS_DEFAULT_PROFILES_FILE': ''}
    process = Process([sys.executable, '-c', script], profiles)
    assert process.exit_status() == 0
    assert process.log.splitlines()[-1] == (own or os.fspath(transport.PROFILE))
