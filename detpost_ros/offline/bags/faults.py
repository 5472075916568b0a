"""What a node's status would say about frames that it still published."""

from collections import Counter
from collections.abc import Iterable

from detpost_ros.core import Detections


class Faults:
    def __init__(self, frames: Iterable[Detections] = ()) -> None:
        self._non_finite = 0
        self._caps: Counter[str] = Counter()
        for found in frames:
            self.add(found)

    def add(self, found: Detections) -> None:
        if found.non_finite or found.tight_caps:
            self._non_finite += bool(found.non_finite)
            self._caps.update(found.tight_caps)

    def caps(self) -> list[str]:
        return [
            f'{cap} cuts scores of 0.5 or more in {count} of the frames: raise it'
            for cap, count in self._caps.items()
        ]

    def texts(self) -> list[str]:
        text = f'non-finite values in {self._non_finite} of the frames: their boxes are left out'
        return [text] * bool(self._non_finite) + self.caps()
