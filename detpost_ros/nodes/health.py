"""What a node has seen and what is wrong with it, for `/diagnostics` and the log."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from detpost_ros.core import Detections, MisreadError
from detpost_ros.messages.cdr import Header
from detpost_ros.nodes.stamps import Stamps

# Seconds for which a fault stays in the status, so that every reader at 1 Hz sees it.
HOLD = 2.0
LOG_PERIOD = 5.0
LOG_LINES_A_PERIOD = 10
_MAX_TEXT = 2000  # faults quote names from messages, which can be of any length
_MAX_SENSORS = 64
_GAP = 'gap in the stamps: frames were lost on the way'


class Level(IntEnum):
    """The levels of a `DiagnosticStatus`."""

    OK = 0
    WARN = 1
    ERROR = 2


class Status(NamedTuple):
    """The content of a `DiagnosticStatus`."""

    level: Level
    message: str
    values: dict[str, str]


class _Fault(NamedTuple):
    level: Level
    text: str
    until: float


class Health:
    """Counts frames and keeps faults. A frame only appends here; `status` does the arithmetic."""

    def __init__(
        self, log: Callable[[Level, str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._log = log
        self._clock = clock
        self._faults: dict[str, _Fault] = {}
        self._unreported: set[str] = set()  # a busy executor can put a report off past the hold
        self._logged: dict[str, float] = {}
        self._lock = threading.RLock()  # frames and reports may come on different threads
        self._period_start = clock()
        self._headers: deque[Header | None] = deque(maxlen=100_000)  # if no one ever reports
        self._sensors: dict[str, Stamps] = {}
        self._latencies: deque[float] = deque(maxlen=1000)
        self._dropped: Counter[str] = Counter()
        self._received = self._cut = self._non_finite = 0
        self._lost_by_stamps = self._lost_by_sequence = 0
        self.frames_published = 0
        self.last_input: float | None = None

    def received(self, header: Header | None) -> None:
        """Note that a frame came, good or bad, with its header if it has a readable one."""
        self.last_input = self._clock()
        self._headers.append(header)

    def lost(self, frames: int) -> None:
        """Note frames that were published, and never came."""
        self._lost_by_sequence += frames
        self.fault('gap', Level.WARN, _GAP)

    def published(self, seconds: float, budget: float, found: Detections) -> None:
        """Note a frame that went through."""
        with self._lock:
            self.frames_published += 1
            self._latencies.append(seconds)
            self._cut += found.cut
            self._non_finite += found.non_finite
        if found.non_finite:
            self.fault('non-finite', Level.WARN, 'non-finite values: their candidates are left out')
        for cap in found.tight_caps:
            self.fault(cap, Level.WARN, f'{cap} cuts scores of 0.5 or more: raise it')
        if seconds > budget > 0:
            self.fault('budget', Level.WARN, f'missed the time budget of {budget * 1e3:g} ms')

    def refused(self, error: Exception) -> None:
        """Note a frame that could not be read."""
        self.dropped('bad frame', Level.ERROR, str(error))
        if isinstance(error, MisreadError):  # later frames may look right, and be just as wrong
            text = f'a frame has shown that the config does not fit the model: {error}'
            self.fault('misread', Level.WARN, text, hold=math.inf)

    def dropped(self, why: str, level: Level, detail: str, frames: int = 1) -> None:
        """Note frames that gave no detection array."""
        with self._lock:
            self._dropped[why] += frames
        self.fault(why, level, f'{why}, dropped: {detail}')

    def fault(self, kind: str, level: Level, text: str, hold: float = HOLD) -> None:
        """Show `text` in place of the last of its kind, at least once and for `hold` seconds."""
        now, text = self._clock(), text[:_MAX_TEXT]
        with self._lock:
            self._faults[kind] = _Fault(level, text, now + hold)
            self._unreported.add(kind)
            self._logged = {line: at for line, at in self._logged.items() if now - at < LOG_PERIOD}
            if text not in self._logged and len(self._logged) < LOG_LINES_A_PERIOD:
                self._logged[text] = now
                self._log(level, text)

    def clear(self, kind: str) -> None:
        """Take a fault out of the status before its time."""
        with self._lock:
            self._faults.pop(kind, None)

    def status(self, ros_time: int = 0, max_stamp_age: float = 0) -> Status:
        """Sum up. The rate is over the time since the last call; counts are since the start."""
        with self._lock:
            now = self._clock()
            headers = [self._headers.popleft() for _ in range(len(self._headers))]
            rate = len(headers) / max(now - self._period_start, 1e-9)
            self._period_start = now
            self._received += len(headers)
            self._follow_stamps(headers)
            age = self._stamp_age(headers, ros_time, max_stamp_age)
            median, p99 = np.percentile(self._latencies or [np.nan], [50, 99]) * 1e3
            values = {
                'input rate (Hz)': f'{rate:.1f}',
                'latency median (ms)': f'{median:.3f}',
                'latency p99 (ms)': f'{p99:.3f}',
                'stamp age (s)': f'{age:.3f}',
                'frames received': self._received,
                'frames published': self.frames_published,
                # Stamps also show what the publisher skipped, but only roughly.
                'frames lost before arrival': self._lost_by_sequence or self._lost_by_stamps,
                'frames dropped': sum(self._dropped.values()),
                **{f'frames dropped: {why}': count for why, count in self._dropped.items()},
                'candidates cut by a cap': self._cut,
                'non-finite values': self._non_finite,
            }
            due, self._unreported = self._unreported, set()
            faults = [f for kind, f in self._faults.items() if f.until > now or kind in due]
        faults.sort(key=lambda fault: -fault.level)
        return Status(
            faults[0].level if faults else Level.OK,
            '; '.join(fault.text for fault in faults) or 'OK',
            {key: str(value) for key, value in values.items()},
        )

    def _follow_stamps(self, headers: list[Header | None]) -> None:
        for header in headers:
            if header is None:  # it came, so its sensor's next stamp shows no loss
                for stamps in self._sensors.values():
                    stamps.add(None)
                continue
            if len(self._sensors) > _MAX_SENSORS:
                self._sensors.clear()
            stamps = self._sensors.get(header.frame_id) or Stamps()
            self._sensors[header.frame_id] = stamps
            if lost := stamps.add(header.stamp):
                self._lost_by_stamps += lost
                self.fault('gap', Level.WARN, _GAP)
            if stamps.are_frozen:
                text = f'the stamps are frozen at {header.stamp / 1e9:.3f} s'
                self.fault('frozen', Level.WARN, f"{text}: copy the sensor's header to each frame")

    def _stamp_age(self, headers: list[Header | None], ros_time: int, limit: float) -> float:
        """Return how old the last frame's stamp was when it came."""
        if not (ros_time and headers and headers[-1] and self.last_input is not None):
            return math.nan
        age = (ros_time - headers[-1].stamp) / 1e9 - (self._clock() - self.last_input)
        if abs(age) > limit > 0:
            side = 'behind' if age > 0 else 'ahead of'
            text = f"the stamps are over {limit:g} s (max_stamp_age) {side} the node's clock"
            self.fault('age', Level.WARN, f'{text}; for a bag, set use_sim_time')
        return age
