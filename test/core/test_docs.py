"""The examples in the core's pages run as they are written."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from detpost_ros.core import BoxFormat, Postprocessor, SettingsError
from detpost_ros.core.synthetic import planted_frame

DOCS = Path(__file__).parents[2] / 'docs'


def block(page, language):
    return re.search(f'```{language}\n(.*?)```', (DOCS / page).read_text('utf-8'), re.DOTALL)[1]


def test_the_python_example():
    names = {}
    exec(block('python.md', 'python'), names)
    assert len(names['found']) > 0
    assert names['post'].settings.class_nms_threshold == {'person': 0.6}


def test_the_operator_example():
    names = {}
    exec(block('operators.md', 'python'), names)
    assert names['index'].tolist() == [0, 2]


@pytest.fixture(scope='module')
def fcos_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp('head')
    (folder / 'my_heads').mkdir()
    (folder / 'my_heads/fcos.py').write_text(block('adding-a-head.md', 'python'))
    (folder / 'fcos.yaml').write_text(block('adding-a-head.md', 'yaml'))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder / 'fcos.yaml'


def test_a_head_loads_from_a_top_level_module(tmp_path, monkeypatch):
    source = block('adding-a-head.md', 'python')
    (tmp_path / 'older.py').write_text(source)
    config = tmp_path / 'older.yaml'
    config.write_text(block('adding-a-head.md', 'yaml').replace('my_heads.fcos:', 'older:'))
    monkeypatch.syspath_prepend(tmp_path)
    post = Postprocessor.from_config(config)
    assert post.box_format is BoxFormat.UPRIGHT_2D and len(post(planted_frame(post.settings)))


@pytest.mark.parametrize(
    ('head', 'cause'), [('absent:Head', 'No module named'), ('json:loads', 'no subclass')]
)
def test_a_path_that_is_no_head_is_refused(head, cause):
    with pytest.raises(SettingsError, match=cause):
        Postprocessor.from_config('yolov8', head=head)


def test_the_new_head_needs_no_back_end(fcos_config, place):
    post = Postprocessor.from_config(fcos_config, backend=place.backend)
    frame = {
        name: np.full(shape, -9, np.float32)
        for name, shape in post.settings.tensor_shapes().items()
    }
    frame['cls4'][0, 1, 5, 20], frame['ctr4'][0, 0, 5, 20] = 0, 20
    frame['box4'][0, :, 5, 20] = 1, 2, 3, 4
    found = post(frame)
    assert_allclose(found.boxes, [[312, 56, 376, 152]])
    assert (found.scores.tolist(), found.labels.tolist()) == ([0.5], [1])
