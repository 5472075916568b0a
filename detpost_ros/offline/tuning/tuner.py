"""The search over all classes: one shared threshold first, and then who may leave it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from detpost_ros.core import Detections, Postprocessor, Settings

from ..datasets.dataset import Dataset
from ..datasets.pairing import Pair
from ..metrics.scorer import Matched
from ..progress import progress
from ..thresholds import (
    Thresholds,
    distance_bins,
    takes_class_thresholds,
    threshold_values,
    thresholds_of,
    with_shared_threshold,
    with_thresholds,
)
from .class_search import ClassSearch, Trial
from .evidence import stretches_of
from .objective import NOTHING, Counts, Objective
from .search import best_threshold

Choices = dict[int, Thresholds]  # by scored class; the others follow the shared threshold

_SWEEPS = 2  # what a detection is worth depends on how well the other classes do
_REPAIRS = 4


@dataclass(frozen=True)
class Search:
    objective: Objective
    holdout: float = 0.3
    min_labels: int = 10
    lowest_score: float = 0.05
    nms_thresholds: Sequence[float] | None = None


class Tuner:
    def __init__(self, fit: Dataset, search: Search) -> None:
        assert fit.detector.settings is not None
        self.fit, self.search, self.old = fit, search, fit.detector.settings
        self.scorer, self.objective = fit.scorer(), search.objective
        self.old_by_camera = fit.detector.settings_by_camera
        self.posts = {
            camera: Postprocessor(own.changed({'backend': 'cpu'}))
            for camera, own in self.old_by_camera.items()
        }
        in_3d = fit.protocol.box_format.is_3d
        self.edges = (distance_bins(self.old) or fit.protocol.ranges) if in_3d else ()
        self.labels = [int(counts[0]) for counts in self.scorer.label_counts]
        self.is_by_class = takes_class_thresholds(self.old)
        enough = [index for index, n in enumerate(self.labels) if n >= search.min_labels]
        self.eligible = enough if self.is_by_class else []
        # The detector's classes behind each scored one: several, where --class-map merges them.
        self.members: list[list[str]] = [[] for _ in self.labels]
        for name, index in zip(self.old.class_names, fit.classes.of_detector):
            if index >= 0:
                self.members[index].append(name)
        old = thresholds_of(self.old)
        self.nms = [old[names[0]].nms for names in self.members]

        # At the lowest score threshold, one pass shows what every higher one would keep.
        self.shared = search.lowest_score
        self.loosest = self.measure({})
        self.shared = self.best_score(self.loosest, NOTHING)

    def run(self) -> Choices:
        """Return the thresholds of the classes that have earned their own."""
        searches = self.searches()
        start = {index: Thresholds(self.shared, self.nms[index]) for index in searches}
        at_start = self.counts(self.measure({}))
        counts, choices = list(at_start), dict(start)
        for index in list(searches) * _SWEEPS:
            choices[index] = searches[index].run(start[index], _total(counts, but=index))
            counts[index] = searches[index].counts(choices[index])
        choices = {index: one for index, one in choices.items() if one != start[index]}
        if not choices:
            return {}
        choices, counts = self.repaired(choices, counts)
        # Where classes suppress each other or share a cap, their gains need not add up.
        return choices if self.standing(counts) > self.standing(at_start) else {}

    def searches(self) -> dict[int, ClassSearch]:
        stretches, lowest = stretches_of(len(self.fit.pairs)), self.search.lowest_score
        trials = {
            index: {self.nms[index]: Trial.of(self.loosest[index], stretches, self.edges)}
            for index in self.eligible
        }
        values = self.search.nms_thresholds or self.fit.protocol.format.nms_trials
        for nms in progress(values, 'searching'):
            if untried := [index for index in trials if nms not in trials[index]]:
                loose = dict.fromkeys(trials, Thresholds(lowest, nms))
                matched = self.measure(loose)
                for index in untried:
                    trials[index][nms] = Trial.of(matched[index], stretches, self.edges)
        return {
            index: ClassSearch(
                own, self.labels[index], self.free_bins(index), self.objective, lowest
            )
            for index, own in trials.items()
        }

    def free_bins(self, index: int) -> list[bool]:
        """Return which distance bins have enough labels for a threshold of their own."""
        matched = self.loosest[index]
        bins = np.searchsorted(self.edges, matched.labels.sizes[matched.is_required], 'right')
        counts = np.bincount(bins, minlength=len(self.edges) + 1)
        return (counts >= self.search.min_labels).tolist() if self.edges else []

    def repaired(
        self, choices: Choices, expected: Sequence[Counts]
    ) -> tuple[Choices, list[Counts]]:
        """Run the choices for real, since a box under its threshold no longer suppresses others.

        A class that then misses a stated figure that it was `expected` to reach is fitted again,
        among the others as they are.
        """
        counts, is_met = self.counts(self.measure(choices)), self.objective.is_met
        for _ in range(_REPAIRS):
            before = choices
            for index in self.eligible:
                pairs = (expected[index], counts[index]), (_total(expected), _total(counts))
                if not any(is_met(hoped) and not is_met(got) for hoped, got in pairs):
                    continue
                nms = choices[index].nms if index in choices else self.nms[index]
                loose = self.measure(choices | {index: Thresholds(self.search.lowest_score, nms)})
                score = self.best_score([loose[index]], _total(counts, but=index))
                trial = choices | {index: Thresholds(score, nms)}
                new = self.counts(self.measure(trial))
                if self.standing(new)[0] > self.standing(counts)[0]:
                    choices, counts = trial, new
            if choices is before:
                break
        return choices, counts

    def standing(self, counts: Sequence[Counts]) -> tuple[float, float]:
        """Rate a whole outcome: first by how near it comes to the stated figure, then by merit."""
        parts = [_total(counts), *(counts[index] for index in self.eligible)]
        attainment = sum(float(self.objective.attainment(part)) for part in parts)
        return attainment, float(self.objective.merit(parts[0]))

    def best_score(self, matched: Sequence[Matched], rest: Counts) -> float:
        """Return the best one threshold for some classes, from their loosest detections."""
        scores = np.concatenate([one.detections.scores for one in matched])
        outcomes = np.concatenate([one.outcomes[:, 0] for one in matched])
        labels = sum(int(one.label_counts[0]) for one in matched)
        return best_threshold(
            scores,
            outcomes,
            lambda hits, alarms: self.objective.merit(Counts(hits, alarms, labels), rest),
            self.search.lowest_score,
        )

    def applied(self, choices: Choices, camera: Settings | None = None) -> Settings:
        """Return the node's settings with some choices, or a camera's."""
        scored = [name for names in self.members for name in names]
        by_name = {name: own for index, own in choices.items() for name in self.members[index]}
        if camera and camera != self.old:  # it keeps any NMS threshold that the search keeps
            kept, shared = thresholds_of(camera), thresholds_of(self.old)
            by_name = {
                name: own._replace(nms=kept[name].nms) if own.nms == shared[name].nms else own
                for name, own in by_name.items()
            }
        settings = with_shared_threshold(camera or self.old, self.shared, scored)
        return with_thresholds(settings, by_name, self.edges)

    def detect(self, choices: Choices, pairs: Iterable[Pair]) -> list[Detections]:
        for camera, post in self.posts.items():
            post.update(**threshold_values(self.applied(choices, self.old_by_camera[camera])))
        return [self.posts[pair.recording.camera].finish(pair.frame.candidates) for pair in pairs]

    def measure(self, choices: Choices) -> list[Matched]:
        found = self.detect(choices, self.fit.pairs)
        return self.scorer.match(found)

    @staticmethod
    def counts(matched: Sequence[Matched]) -> list[Counts]:
        return [Counts(*one.counts()[:, 0].tolist()) for one in matched]


def _total(counts: Sequence[Counts], but: int = -1) -> Counts:
    return reduce(Counts.plus, (one for index, one in enumerate(counts) if index != but), NOTHING)
