"""What commit 1f009c7 wrote gives the same detections today.

From 16 simulated int8 frames, its `pack` wrote packed.mcap, `tune` tuned.yaml, `replay`
replayed.mcap and `evaluate` result.json. dump.yaml is `ros2 param dump` of its node on that config.
"""

import json
from pathlib import Path

import pytest
from rclpy.serialization import deserialize_message

from test.nodes.harness import Peer
from test.offline.support import messages_of, result_of, succeeds

STORED = Path(__file__).with_name('0.1.0')
PACKED, REPLAYED = STORED / 'packed.mcap', STORED / 'replayed.mcap'


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize('config', ['tuned.yaml', 'dump.yaml'])
def test_replay(config):
    succeeds('replay', PACKED, '--config', STORED / config, '-o', 'found')
    expected = messages_of(REPLAYED, '/detections')
    assert len(expected) == 16 and messages_of(Path('found'), '/detections') == expected


def test_a_node_started_from_the_dump():
    with Peer('lidar', '/lidar').start('--params-file', STORED / 'dump.yaml').watch() as peer:
        peer.advertise()
        array = peer.connect({'tensors': messages_of(PACKED, '/tensors')[0][-1]})
    assert array == deserialize_message(messages_of(REPLAYED, '/detections')[0][-1], type(array))


def assert_within(old, new, key=''):
    if isinstance(old, dict):
        for name, value in old.items():
            assert_within(value, new[name], f'{key}.{name}')
    elif isinstance(old, list):
        assert len(old) == len(new), key
        for pair in zip(old, new):
            assert_within(*pair, key)
    else:
        assert new == pytest.approx(old) and type(new) is type(old), key


@pytest.mark.parametrize(
    'source',
    [
        ('--config', STORED / 'tuned.yaml'),
        (REPLAYED, '--detections', '/detections', '--ranges', '20'),
    ],
)
def test_the_result_has_all_its_keys_and_figures(source):
    old = json.loads((STORED / 'result.json').read_text())
    new = result_of('evaluate', PACKED, *source, '--truth', '/truth')
    assert old.keys() <= new.keys()
    for key in old.keys() - {'detpost_ros', 'bags', 'notes', 'config', 'protocol'}:
        assert_within(old[key], new[key], key)
