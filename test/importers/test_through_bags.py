"""A config from `detpost init` serves the bag commands as it is."""

import json
from pathlib import Path

import numpy as np
import pytest

from detpost_ros.cli import main

from .files import NAMES, metadata, onnx_model


def test_oriented_boxes_are_replayed_and_scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx_model('obb.onnx', {'output0': [1, 8, 5040]}, facts=metadata(task='obb'))
    output = np.zeros((1, 8, 5040), np.float32)
    output[0, :, 70] = 320, 192, 100, 20, 0, 0.75, 0, np.radians(30)
    Path('dumps').mkdir()
    np.savez('dumps/a.npz', output0=output, image_hw=[720, 1280])
    label = {'bbox': [540, 340, 200, 40], 'attributes': {'rotation': 31}}
    labels = {
        'images': [{'id': 1, 'file_name': 'a.jpg', 'height': 720, 'width': 1280}],
        'categories': [{'id': number, 'name': name} for number, name in enumerate(NAMES)],
        'annotations': [{'id': 1, 'image_id': 1, 'category_id': 1, **label}],
    }
    Path('labels.json').write_text(json.dumps(labels))
    for command in (
        'init obb.onnx -o obb.yaml',
        'pack dumps --truth labels.json -o bag',
        'replay bag --config obb.yaml -o found',
        'evaluate bag --config obb.yaml --truth /truth --iou 0.9 --json result.json',
    ):
        assert main(command.split()) == 0, command
    result = json.loads(Path('result.json').read_text())
    assert (result['box_format'], result['f1']) == ('ROTATED_2D', 1)
    assert result['heading_error'] == pytest.approx(np.radians(1), abs=1e-5)
