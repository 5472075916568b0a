"""The benchmarks judge fairly and still run. Nothing here asserts a speed."""

import numpy as np
import pytest

from benchmarks import core, formats, gpu, ops
from benchmarks import options as options_module
from benchmarks.contest import Rival, contest
from benchmarks.options import Options
from benchmarks.peers.toolkit import over
from benchmarks.table import Row, faster, near_floor
from test.cuda import places


@pytest.fixture(autouse=True)
def without_real_frames(monkeypatch, tmp_path):
    monkeypatch.setattr(options_module, 'REAL', tmp_path)


def test_a_row_shows_its_best_peer_first_and_each_goal():
    goals = [faster(2, 3.0), near_floor(1.5, 0.5, plus_ms=0.02)]
    row = Row('work', 1.0, 1.25, {'slow': 120.0, 'quick': 3.0}, 0.5, goals)
    assert row.markdown() == (
        '| work | 1 | 1.25 | quick 3; slow 120 | 3.0x | 0.5 '
        '| 2x best peer: met; ≤ 1.5 floors + 0.02 ms: **missed** |'
    )


def test_a_peer_with_another_answer_is_named():
    rows = np.arange(20.0).reshape(10, 2)
    peers = [
        Rival('reversed', lambda x: x[::-1]),
        Rival('short', lambda x: x[:8]),
        Rival('shifted', lambda x: x + 0.1),
    ]
    row = contest('work', Rival('ours', np.copy), peers, [rows], Options(seconds=0.001))
    assert list(row.peers) == ['reversed', 'short (80% same rows)', 'shifted (0% same rows)']


def test_held_out_frames_are_the_other_half(tmp_path):
    (tmp_path / 'set').mkdir()
    for number in range(4):
        (tmp_path / 'set' / f'0{number}.npz').touch()
    halves = [Options(held_out=held_out).real_files('set') for held_out in (False, True)]
    assert [[path.stem for path in half] for half in halves] == [['00', '02'], ['01', '03']]


@pytest.mark.parametrize('threshold', [-2.1972, -2.0, 0.001, 0.25])
def test_the_peers_compare_float16_by_its_bits(threshold):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    np.testing.assert_array_equal(over(values, threshold), values.astype(float) > threshold)


@pytest.mark.parametrize(
    ('section', 'what'),
    [
        (core, '`yolov8`, simulated'),
        (formats, '`yolov8_raw`, int8, channels last, simulated'),
        (ops, '`multiclass_nms`, simulated YOLOv8, score 0.25'),
    ],
)
def test_simulated_frames_say_so_and_numpy_gives_our_answer(section, what):
    (row,) = section.rows(Options(only=f'{what}$', seconds=0.001))
    assert row.what == what
    assert any(name.startswith('NumPy') for name in row.peers)
    assert not any('same rows' in name for name in row.peers)


@pytest.mark.parametrize(
    ('name', 'peers'),
    [
        ('`yolov8`, simulated: CuPy tensors', ['a download and our CPU back end']),
        ('`yolov8`, simulated: 40 ms apart', []),
        ('`yolov8`, simulated: a batch of 6', ['our loop']),
        ('`nms`, 100 boxes in clusters', []),
    ],
)
def test_gpu_rows_run_and_their_results_agree(name, peers):
    with places.gpu():
        (row,) = gpu.rows(Options(only=f'{name}$', seconds=0.001))
    assert row.what == name
    assert [peer for peer in row.peers if 'torch' not in peer.lower()] == peers
