import json

import pytest

from .support import CLASSES, CONFIGS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in an empty folder with lidar.yaml, camera.yaml and rotated.yaml in it."""
    monkeypatch.chdir(tmp_path)
    for sensor, values in CONFIGS.items():
        parameters = {**values, 'class_names': CLASSES, 'backend': 'cpu'}
        text = json.dumps({'/**': {'ros__parameters': parameters}})
        (tmp_path / f'{sensor}.yaml').write_text(text)
    return tmp_path
