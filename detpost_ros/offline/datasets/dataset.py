"""Labelled frames, ready to score: what `evaluate` and `tune` start from."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from detpost_ros.core import Detections

from ..errors import InputError
from ..ground_truth import Truth
from ..metrics.classes import Classes
from ..metrics.protocol import Protocol
from ..metrics.scorer import Scorer
from .detector import Detector
from .pairing import Pair

PARTS = ('all', 'fit', 'held-out')


@dataclass
class Dataset:
    detector: Detector
    pairs: list[Pair]
    truth: Truth
    classes: Classes
    protocol: Protocol
    counts: dict[str, Any]
    notes: list[str]

    def part(self, name: str, holdout: float) -> 'Dataset':
        """Return the frames before a cut in the recording, after it, or all, in scoring order."""
        cut = len(self.pairs) - round(len(self.pairs) * holdout)
        pairs = {'all': self.pairs, 'fit': self.pairs[:cut], 'held-out': self.pairs[cut:]}[name]
        if not pairs:
            raise InputError(
                f'--holdout {holdout:g} leaves none of {len(self.pairs)} labelled frames in the '
                f'{name} part'
            )
        counts = self.counts | {'part': name, 'scored': len(pairs)}
        counts |= {'first': pairs[0].title, 'last': pairs[-1].title}
        # pycocotools ranks equal scores by image id.
        if {type(pair.labels.image_id) for pair in pairs} in ({int}, {str}):
            pairs = sorted(pairs, key=attrgetter('labels.image_id'))
        return replace(self, pairs=pairs, counts=counts)

    def by_camera(self) -> dict[str, 'Dataset']:
        """Return each camera's frames, if several are read together."""
        own = {
            camera: [pair for pair in self.pairs if pair.recording.camera == camera]
            for camera in self.detector.cameras
        }
        return {camera: replace(self, pairs=pairs) for camera, pairs in own.items() if pairs}

    @property
    def found(self) -> list[Detections]:
        return [pair.frame.found for pair in self.pairs]

    def scorer(self) -> Scorer:
        return Scorer([pair.labels for pair in self.pairs], self.classes, self.protocol)
