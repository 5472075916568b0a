"""Oriented boxes, and a config from `detpost init`, through a running node."""

import numpy as np

from detpost_ros.cli import main
from test.importers.files import metadata, onnx_model
from test.nodes.frames import connect
from test.nodes.harness import Peer


def test_an_obb_export_reaches_theta_with_no_edit(tmp_path):
    model = onnx_model(tmp_path / 'obb.onnx', {'output0': [1, 8, 5040]}, facts=metadata(task='obb'))
    config = tmp_path / 'obb.yaml'
    assert main(['init', str(model), '-o', str(config)]) == 0
    output = np.zeros((1, 8, 5040), np.float32)
    output[0, :, 70] = 320, 192, 100, 40, 0, 0.75, 0, -0.5
    with Peer('camera').start(config=str(config), image_size=[720, 1280]).watch() as peer:
        (detection,) = connect(peer, {'output0': output}).detections
    box, (result,) = detection.bbox, detection.results
    centre = box.center.position
    assert (result.hypothesis.class_id, result.hypothesis.score) == ('a: b', 0.75)
    np.testing.assert_allclose(
        [centre.x, centre.y, box.size_x, box.size_y, box.center.theta],
        [640, 360, 200, 80, -0.5],
        atol=1e-5,
    )
