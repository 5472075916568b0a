"""Text files, however an editor has saved them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml

from .settings.parameter_file import parse_file


def read_yaml(path: Path) -> dict[str, Any]:
    """Return a file's mapping. Scalars stay text, so that `no` and `007` can be classes."""
    content = parse_file(path, lambda data: yaml.load(data, yaml.CBaseLoader))
    if not isinstance(content, dict):
        raise ValueError(f'{path} holds no `key: value` lines')
    return content


def is_true(value: Any) -> bool:
    return str(value).lower() in ('true', 'yes', 'on')


def read_lines(path: Path, errors: str = 'strict') -> list[str]:
    """Return the lines, stripped."""
    try:
        text = parse_file(path, lambda data: data.decode(json.detect_encoding(data), errors))
    except UnicodeDecodeError as error:
        raise ValueError(f'{path}, byte {error.start}: save the file as UTF-8 text') from None
    return [line.strip() for line in text.splitlines()]


def read_names(path: Path) -> list[str]:
    """Read a class a line, or the `names` of a data set's YAML file."""
    if path.suffix.lower() in ('.yaml', '.yml'):
        names = in_label_order(read_yaml(path).get('names') or [])
    else:
        names = [line for line in read_lines(path) if line and not line.startswith('#')]
    if not names:
        raise ValueError(f'{path} names no classes')
    return names


def by_label(names: Any) -> dict[int, str]:
    """Take names as Ultralytics has them: a list, or a mapping from the labels."""
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        str(label).isdecimal() and isinstance(name, (str, int)) and name != ''
        for label, name in names.items()
    ):
        raise ValueError('names must be a list like [car, bus], or lines like `0: car`')
    return {int(label): str(name) for label, name in names.items()}


def in_label_order(names: Any) -> list[str]:
    named = by_label(names)
    for label in range(len(named)):
        if label not in named:
            raise ValueError(f'names has {len(named)} classes, but none for the label {label}')
    return [named[label] for label in range(len(named))]
