"""Conditions on an evaluation's figures, such as `Car.recall>=0.9`."""

import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError, nearest
from .classes import fold
from .figures import Figures
from .kitti import DIFFICULTIES

_COMPARISONS = {'>=': operator.ge, '<=': operator.le, '>': operator.gt, '<': operator.lt}
_COMPARISONS |= {'==': operator.eq, '=': operator.eq}
_FORM = re.compile(r'(.*[^<>=!\s])\s*([<>=]=?)\s*([^<>=\s]+)')
_GROUPS = ('cameras', 'classes', 'ranges', 'sizes')  # which a figure's name may leave out


class Requirement(NamedTuple):
    figure: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> 'Requirement':
        if not (match := _FORM.fullmatch(text.strip())) or not math.isfinite(float(match[3])):
            raise ValueError(text)
        return cls(match[1], match[2], float(match[3]))

    def __str__(self) -> str:
        return f'{self.figure}{self.comparison}{self.bound:g}'


def checked(requirements: Sequence[Requirement], result: Figures) -> list[Figures]:
    """Return each requirement with its figure's value. One that is undefined meets none."""
    known = dict(_figures(result, '')) if requirements else {}
    values = {_key(name): value for name, value in known.items()}
    checks = []
    for requirement in requirements:
        if (key := _key(requirement.figure)) not in values:
            hint = nearest(requirement.figure, known)
            raise InputError(f'--require: there is no figure {requirement.figure!r}{hint}')
        value, compare = values[key], _COMPARISONS[requirement.comparison]
        is_met = value is not None and compare(value, requirement.bound)
        checks.append({'requirement': str(requirement), 'value': value, 'met': is_met})
    return checks


def _key(name: str) -> str:
    parts = (fold(part).replace(' ', '') for part in name.split('.'))
    return '.'.join(part for part in parts if part not in _GROUPS)


def _figures(value: Any, name: str) -> Iterator[tuple[str, float | None]]:
    if isinstance(value, list) and name.startswith('kitti.'):
        value = dict(zip(DIFFICULTIES, value))
    if isinstance(value, dict):
        for key in value.keys() - {'config', 'protocol'}:
            inner = name if key in _GROUPS else f'{name}.{key}'.removeprefix('.')
            yield from _figures(value[key], inner)
    elif value is None or isinstance(value, int | float):
        yield name, value
