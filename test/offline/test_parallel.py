"""Several bags at once: in turn, on local cores and on a Dask cluster."""

import io
import sys
import tracemalloc
from pathlib import Path

import pytest
from distributed import LocalCluster

from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.offline import progress

from .support import (
    SECOND,
    car,
    fails,
    lidar_tensors,
    messages_of,
    record,
    result_of,
    scene_bag,
    street,
    succeeds,
)

BAGS = 'a', 'b', 'c'
CONFIG = '--config', 'lidar.yaml'


@pytest.fixture(autouse=True)
def bags(monkeypatch):
    monkeypatch.setenv('PYTHONPATH', str(Path(__file__).parents[2]))
    for seed, name in enumerate(BAGS):
        scene_bag(Path(name), street(seed, 20 - 6 * seed), start=(9 - 3 * seed) * SECOND)


def tuning(*options):
    return result_of('tune', *BAGS, *CONFIG, '--truth', '/truth', '-o', 'tuned.yaml', *options)


def replay(*options):
    succeeds('replay', *BAGS, *CONFIG, '-o', 'out', '--force', *options)
    return Path('out/out.mcap').read_bytes()


def test_local_cores_give_the_same_results():
    assert tuning('--jobs', 2) == tuning('--jobs', 1)
    Path('a/a.mcap').write_bytes(b'')
    assert 'a is truncated' in fails('replay', *BAGS, *CONFIG, '-o', 'new', '--jobs', 2)


def test_a_cluster_gives_the_same_results(tmp_path_factory):
    options = {'host': '127.0.0.1', 'scheduler_port': 0, 'dashboard_address': None}
    options |= {'scheduler_kwargs': {'dashboard_address': '127.0.0.1:0', 'dashboard': False}}
    options |= {
        'worker_dashboard_address': '127.0.0.1:0',
        'local_directory': str(tmp_path_factory.mktemp('dask')),
    }
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        there = '--scheduler', cluster.scheduler_address
        assert tuning(*there) == tuning()
        assert replay(*there) == replay()
        assert len(messages_of(Path('out'), '/detections')) == 42
        evaluate = 'evaluate', *BAGS, *CONFIG, '--truth', '/truth'
        assert result_of(*evaluate, *there) == result_of(*evaluate)
        assert '/truth is a vision' in fails(
            'replay', 'a', *CONFIG, '-o', 'x', *there, '--topic', '/truth'
        )


def test_memory_does_not_grow_with_the_tensors():
    frame = lidar_tensors([('Car', car(10), 0.9)])
    frame['output_boxes'] = frame['output_boxes'].repeat(500, axis=1)
    raw = tensor_cloud(frame, Header(1, 0, ''), stacked=True)
    peaks = []
    for count in (5, 5, 100):
        record(Path('big'), [('/t', POINT_CLOUD, time, raw) for time in range(count)], force=True)
        tracemalloc.start()
        succeeds('replay', 'big', *CONFIG, '-o', 'out', '--force')
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(raw) > 10**6 and peaks[2] - peaks[1] < len(raw)


def test_progress_shows_on_a_terminal_only(monkeypatch):
    for is_terminal in (True, False):
        stream = io.StringIO()
        stream.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr(sys, 'stderr', stream)
        assert list(progress.progress(range(3), 'bag', delay=0)) == [0, 1, 2]
        assert ('0/3' in stream.getvalue()) == is_terminal
