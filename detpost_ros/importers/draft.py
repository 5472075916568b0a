"""What an importer is asked, and what it makes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from detpost_ros.core.limits import MAX_CLASSES

_OPEN_CLASSES = 100  # enough for COCO, by index or by category id


@dataclass
class Draft:
    """A config in the making. `values` may be text, which the settings will type."""

    names: Sequence[str] | None = None  # from --names
    choices: Sequence[str] = ()  # from --as
    stated: Mapping[str, Any] = field(default_factory=dict)  # from --set; these beat `values`

    box_units: str | None = None  # as the file's format has them, where that is known
    preset: str = ''
    model: str = ''  # in words
    values: dict[str, Any] = field(default_factory=dict)
    assumed: dict[str, str] = field(default_factory=dict)  # by setting: why it may be wrong
    offered: set[str] = field(default_factory=set)  # what --as could have chosen

    def start(self, preset: str, model: str, **values: Any) -> None:
        self.preset, self.model = preset, model
        self.values |= values

    def assume(self, name: str, why: str, value: Any = None) -> None:
        """Note a setting that the file does not give; without a value, it keeps the preset's."""
        self.assumed[name] = why
        if value is not None:
            self.values[name] = value

    def is_chosen(self, reading: str) -> bool:
        self.offered.add(reading)
        return reading in self.choices

    def choose(self, doubt: str, readings: Mapping[str, str]) -> str:
        """Return the reading that the user has chosen, or raise the question."""
        chosen = [reading for reading in readings if self.is_chosen(reading)]
        if len(chosen) == 1:
            return chosen[0]
        width = max(map(len, readings))
        lines = [f'  --as {reading:{width}}  {text}' for reading, text in readings.items()]
        raise ValueError('\n'.join([f'{doubt}. Choose with', *lines]))

    def take_units(self, doubt: str) -> None:
        readings = {
            'pixels': "boxes in the input's pixels, as from ONNX, TensorRT, OpenVINO or NCNN",
            'normalised': 'boxes from 0 to 1, as from TFLite or 8-bit RKNN',
        }
        known = self.stated.get('box_units') or self.box_units
        if not known or any(map(self.is_chosen, readings)):
            known = self.choose(doubt, readings)
        self.values['box_units'] = known

    def name_classes(self, count: int | None, own: Sequence[str] | None = None) -> None:
        """Name the model's `count` classes as the user does, else as the file does."""
        names = self.stated.get('class_names') or self.names or own
        if count is not None and not 0 < count <= MAX_CLASSES:
            raise ValueError(f'the model would have {count} classes; 1 to {MAX_CLASSES} fit')
        if not names:
            names = [str(label) for label in range(count or _OPEN_CLASSES)]
            why = 'names no classes' if count else 'neither names nor counts the classes'
            self.assume('class_names', f'the file {why}; --names FILE does')
        elif count is not None and len(names) != count:
            raise ValueError(f'the model has {count} classes, but there are {len(names)} names')
        self.values['class_names'] = list(names)
