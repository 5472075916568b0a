"""Settings as dataclass fields: one declaration gives validation, ROS descriptors and docs."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import math
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cache
from numbers import Real
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from .errors import SettingsError
from .limits import MAX_LIST_VALUES, MAX_NAME_LENGTH

INHERIT = -1.0  # a threshold that follows the more general one

_TRUTH = {
    **dict.fromkeys(['true', 'yes', 'y', 'on'], True),
    **dict.fromkeys(['false', 'no', 'n', 'off'], False),
}
_NULLS = ('null', '~')  # how `ros2 param dump` writes a list that is not set
# What a ROS string or a one-line YAML key cannot carry.
_CONTROLS = re.compile('[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]')
_OCTAL = re.compile(r'[-+]?0[0-9]+')
_TYPE_NAMES = {bool: 'true or false', int: 'a whole number', float: 'a number', str: 'text'}


class Parameter(NamedTuple):
    """One setting; a per-class setting is one parameter a class, named `setting.class`."""

    name: str
    type: type  # of the value, or of each item of a list
    is_list: bool
    per_class: bool
    text: str
    tunable: bool = False
    limits: tuple[float, float] | None = None  # inclusive
    special: float | None = None  # a value allowed outside the limits
    choices: tuple[str, ...] | None = None
    length: int | None = None  # of a list that is not empty
    value: Any = None

    @property
    def unset(self) -> Any:
        """What a class has until it is given a value of its own."""
        return () if self.is_list else '' if self.type is str else self.type(INHERIT)


def setting(default: Any, text: str, **rules: Any) -> Any:
    """Declare a setting; `rules` are `Parameter`'s, from `tunable` to `length`."""
    metadata = {'text': text, **rules}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def _declared(settings_class: type) -> dict[str, Parameter]:
    hints = get_type_hints(settings_class)
    parameters = {}
    for field in dataclasses.fields(settings_class):
        hint = hints[field.name]
        per_class = get_origin(hint) is dict
        hint = get_args(hint)[1] if per_class else hint
        is_list = get_origin(hint) is tuple
        item = get_args(hint)[0] if is_list else hint
        default = {} if per_class else field.default
        parameters[field.name] = Parameter(
            field.name, item, is_list, per_class, value=default, **field.metadata
        )
    return parameters


# The settings of a class by name, each with its default as the value.
declared: Callable[[type], dict[str, Parameter]] = cache(_declared)


def describe(settings: Any) -> list[Parameter]:
    """List every parameter with its present value, lists as `list`."""
    parameters = []
    for parameter in declared(type(settings)).values():
        value = getattr(settings, parameter.name)
        named = {parameter.name: value}
        if parameter.per_class:
            named = {
                f'{parameter.name}.{name}': value.get(name, parameter.unset)
                for name in settings.class_names
            }
        parameters += [
            parameter._replace(name=name, value=list(value) if parameter.is_list else value)
            for name, value in named.items()
        ]
    return parameters


def parameter_named(settings_class: type, name: str) -> Parameter:
    """Find the declaration behind a plain or a dotted name."""
    parameters = declared(settings_class)
    base, dot, _ = name.partition('.')
    if base not in parameters:
        raise SettingsError(f'unknown setting {name!r}; {nearest(base, parameters)}')
    if dot and not parameters[base].per_class:
        per_class = [other.name for other in parameters.values() if other.per_class]
        raise SettingsError(f'{name!r}: {base} takes no class; {nearest(base, per_class)}')
    return parameters[base]


def merged(settings_class: type, values: dict[str, Any], changes: Mapping[str, Any]) -> dict:
    """Return field values with checked changes applied. None unsets a list or a class's value."""
    values = dict(values)
    by_class: dict[str, dict[str, Any]] = {}
    for name, given in changes.items():
        parameter = parameter_named(settings_class, name)
        if not parameter.per_class:
            values[name] = checked(parameter, name, given)
        elif name != parameter.name:
            if parameter.name not in by_class:
                by_class[parameter.name] = dict(values.get(parameter.name, {}))
            by_class[parameter.name][name.partition('.')[2]] = given
        elif given is None or isinstance(given, Mapping):
            by_class[name] = {str(key): value for key, value in (given or {}).items()}
        else:
            raise SettingsError(
                f'{name} takes a value for each class, as {name}.CLASS; got {_shown(given)}'
            )
    for name, given in by_class.items():
        parameter = declared(settings_class)[name]
        values[name] = _checked_classes(parameter, given, values.get('class_names', ()))
    return values


def _checked_classes(parameter: Parameter, given: dict, class_names: Iterable[str]) -> dict:
    known, values = set(class_names), {}
    for key, value in given.items():
        if known and key not in known:
            raise SettingsError(f'{parameter.name}: no class {key!r}; {nearest(key, known)}')
        if value is not None:
            values[key] = checked(parameter, f'{parameter.name}.{key}', value)
    return {key: value for key, value in values.items() if value != parameter.unset}


def checked(parameter: Parameter, name: str, given: Any) -> Any:
    """Return a value, which may come as text, in the parameter's own type."""
    if not parameter.is_list:
        return _checked_item(parameter, name, given)
    if given is None or (isinstance(given, str) and given in _NULLS):
        return ()
    if isinstance(given, np.ndarray):
        given = given.flat
    if isinstance(given, (str, bytes, Mapping, Set)) or not isinstance(given, Iterable):
        raise SettingsError(f'{name} must be a list, in square brackets; got {_shown(given)}')
    given = itertools.islice(given, MAX_LIST_VALUES + 1)
    items = tuple(_checked_item(parameter, f'each of {name}', item) for item in given)
    if len(items) > MAX_LIST_VALUES:
        raise SettingsError(f'{name} has over {MAX_LIST_VALUES} values, the limit for a list')
    if items and parameter.length not in (None, len(items)):
        raise SettingsError(f'{name} must have {parameter.length} values; got {_shown([*items])}')
    return items


def _checked_item(parameter: Parameter, name: str, given: Any) -> Any:
    try:
        value = _converted(parameter.type, given)
    except (ValueError, KeyError, OverflowError):
        expected = _TYPE_NAMES[parameter.type]
    else:
        if not (expected := _unmet_rule(parameter, given, value)):
            return value
    raise SettingsError(f'{name} must be {expected}; got {_shown(given)}')


def _unmet_rule(parameter: Parameter, given: Any, value: Any) -> str:
    if parameter.choices and value not in parameter.choices:
        return f'one of {", ".join(parameter.choices)}'
    if parameter.type is str:
        if parameter.is_list and not 0 < len(value) <= MAX_NAME_LENGTH:
            return f'1 to {MAX_NAME_LENGTH} characters long'
        return 'text without control characters' if _CONTROLS.search(value) else ''
    if isinstance(given, str) and _OCTAL.fullmatch(given):
        return 'written without a leading zero, which means octal to ROS'
    if parameter.limits and value != parameter.special:
        low, high = parameter.limits
        if not low <= value <= high:
            special = '' if parameter.special is None else f', or {parameter.special:g}'
            return f'from {low:.10g} to {high:.10g}{special}'
    return ''


def _shown(given: Any) -> str:
    shortener = reprlib.Repr()
    shortener.maxlist, shortener.maxstring = 12, 80
    return shortener.repr(given)


def _converted(kind: type, given: Any) -> Any:
    if isinstance(given, (np.generic, np.ndarray)):
        given = given.item()
    if kind is bool:
        return _TRUTH[str(given).lower()]
    if isinstance(given, bool):
        raise ValueError(given)
    if kind is str:
        if not isinstance(given, (str, int)) and not hasattr(given, '__fspath__'):
            raise ValueError(given)
        return str(given)
    number = float(given) if isinstance(given, (str, Real)) else math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError(given)
    return kind(number)


def resembles(name: str, known: Iterable[str]) -> bool:
    """Tell whether a name is more likely a slip for a known one than another program's own."""
    folded = [other.casefold() for other in known]
    return bool(difflib.get_close_matches(name[:100].casefold(), folded, n=1, cutoff=0.85))


def nearest(name: str, known: Iterable[str]) -> str:
    """Suggest the known name that is most like a wrong one."""
    by_folded = {other.casefold(): other for other in known}
    (match,) = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1, cutoff=0)
    return f'did you mean {by_folded[match]!r}?'
