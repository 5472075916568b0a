"""The health report, on a clock that the test moves."""

from dataclasses import replace

import numpy as np
import pytest

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.messages.cdr import Header
from detpost_ros.nodes.health import HOLD, LOG_LINES_A_PERIOD, LOG_PERIOD, Health, Level

NOTHING = Detections.empty(BoxFormat.CUBOID)


class Watched(Health):
    def __init__(self):
        self.now, self.lines = 0.0, []
        super().__init__(lambda level, text: self.lines.append((level, text)), lambda: self.now)


def lost(seconds):
    health = Watched()
    for second in seconds:
        health.received(None if second is None else Header.at(int(second * 1e9), 'lidar'))
    status = health.status()
    count = int(status.values['frames lost before arrival'])
    assert ('gap' in status.message) == (count > 0)
    return count


@pytest.mark.parametrize(
    ('seconds', 'count'),
    [
        ([1, 2, 3, 4, 6, 7, 11], 4),
        ([1, 2, 3, 4, None, 6], 0),  # an unreadable frame arrived all the same
        ([8, 9, 10, 11, 0, 1, 2], 0),
        ([0] * 10, 0),
        ([1, 1.3, 2.5, 2.6, 4.5, 5.2, 9], 0),  # triggered by events
    ],
)
def test_gaps_in_the_stamps(seconds, count):
    assert lost(seconds) == count


@pytest.mark.parametrize('seed', range(5))
def test_jitter_is_no_gap_and_losses_are_counted(seed):
    random = np.random.default_rng(seed)
    seconds = np.arange(1, 501) / 30 + random.uniform(-0.003, 0.003, 500)
    assert lost(seconds) == 0
    assert lost(np.delete(seconds, random.choice(range(20, 480, 5), 30, replace=False))) == 30


def test_figures():
    health = Watched()
    for index in range(100):
        health.received(Header.at(index))
        health.published((index + 1) / 1e3, budget=0, found=replace(NOTHING, cut=2))
    health.now = 4.0
    status = health.status()
    assert (status.level, status.message) == (Level.OK, 'OK')
    assert status.values['input rate (Hz)'] == '25.0'
    assert status.values['latency median (ms)'] == '50.500'
    assert status.values['latency p99 (ms)'] == '99.010'
    assert status.values['candidates cut by a cap'] == '200'


def test_the_worst_fault_leads_and_faults_pass():
    health = Watched()
    health.published(0.2, budget=0.1, found=NOTHING)
    health.dropped('bad frame', Level.ERROR, 'too short')
    level, message, _ = health.status()
    assert level == Level.ERROR
    assert message == 'bad frame, dropped: too short; missed the time budget of 100 ms'
    health.now = HOLD
    level, _, values = health.status()
    assert (level, values['frames dropped: bad frame']) == (Level.OK, '1')


def test_a_late_report_still_shows_a_fault_once():
    health = Watched()
    health.dropped('bad frame', Level.ERROR, 'too short')
    health.now = 10 * HOLD
    assert [health.status().level for _ in range(2)] == [Level.ERROR, Level.OK]


def test_logs_are_throttled_without_hiding_a_new_cause():
    health = Watched()
    for text in ['one'] * 1000 + ['two']:
        health.dropped('bad frame', Level.ERROR, text)
    assert [text[-3:] for _, text in health.lines] == ['one', 'two']
    for number in range(1000):
        health.dropped('bad frame', Level.ERROR, str(number))
    assert len(health.lines) == LOG_LINES_A_PERIOD
    health.now = LOG_PERIOD
    health.dropped('bad frame', Level.ERROR, 'one')
    assert len(health.lines) == LOG_LINES_A_PERIOD + 1
