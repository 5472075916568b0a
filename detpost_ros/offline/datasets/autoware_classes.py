"""Autoware's labels as the classes of the side that they are held against."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from detpost_ros.core.autoware_labels import Label, label_of

from ..errors import listing
from ..ground_truth import Truth
from ..metrics.classes import fold
from .class_names import renamed
from .detector import Detector

_LABELS = {fold(label.name): label for label in Label}


class AutowareClasses:
    """A label takes the name of its class. Classes that share one cannot be told apart, and merge.

    `labels` gives each class's label, and `class_map` is the user's, which may name either kind.
    """

    def __init__(self, labels: Mapping[str, Label], class_map: Mapping[str, str]) -> None:
        classes = set(map(fold, labels))
        free = {key: label for key, label in _LABELS.items() if key not in classes}
        relabelled = {fold(old) for old, new in class_map.items() if fold(new) in free}
        members: dict[Label, list[str]] = defaultdict(list)
        for name, label in labels.items():
            members[label] += [name] * (fold(name) not in relabelled)
        self.names = {
            label.name: _title(label, members[label], label in free.values()) for label in Label
        }
        titles = {
            name: self.names[label.name]
            for label, names in members.items()
            for name in names * (len(names) > 1)
        }

        def named(name: str) -> str:
            return self.names[free[fold(name)].name] if fold(name) in free else name

        self.class_map = {named(old): titles.get(new, named(new)) for old, new in class_map.items()}
        chosen = {fold(old): new for old, new in self.class_map.items()}
        self.merges = {name: chosen.get(fold(title), title) for name, title in titles.items()}
        matches = [
            f'{label.name} is {" and ".join(names)}'
            for label, names in sorted(members.items())
            if names and [fold(label.name)] != list(map(fold, names))
        ]
        self.notes = [f"Of Autoware's labels, {listing(matches)}."] * bool(matches)

    @classmethod
    def between(
        cls, detector: Detector, truth: Truth, class_map: Mapping[str, str]
    ) -> 'AutowareClasses':
        """Go by the detector's classes if it lists any, and else by those that are labelled."""
        required = (
            () if truth.is_autowares else (n for n in truth.classes if n not in truth.optional)
        )
        labels = detector.autoware_labels or {name: label_of(name) for name in required}
        return cls(labels, class_map)

    def detector(self, detector: Detector) -> Detector:
        if not detector.is_autowares:
            return detector
        return replace(detector, class_names=[self.names.get(n, n) for n in detector.class_names])

    def truth(self, truth: Truth) -> Truth:
        if not truth.is_autowares:
            return truth
        return replace(
            truth,
            frames=[renamed(labels, self.names) for labels in truth.frames],
            classes=list(dict.fromkeys(self.names.get(name, name) for name in truth.classes)),
        )


def _title(label: Label, members: list[str], is_free: bool) -> str:
    """Name a label. It is not free if a class, of any label, has its name."""
    alike = [name for name in members if len(members) == 1 or fold(name) == fold(label.name)]
    return alike[0] if alike else label.name if is_free else f'{label.name} (Autoware)'
