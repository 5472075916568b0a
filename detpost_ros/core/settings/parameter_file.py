"""The syntax of ROS parameter files, and which of their sections a node takes."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import yaml

from ..errors import SettingsError
from ..limits import MAX_CONFIG_BYTES

_MARKER = 'ros__parameters'
_EVERY_NODE = '/**'
_MAX_DEPTH = 32
# Slips that cannot be seen in an editor, and that libyaml's messages do not name.
_HINTS = {
    rb'(?m)^ *\t': '; the file is indented with tabs, and YAML takes only spaces',
    '\N{NO-BREAK SPACE}'.encode(): '; the file has no-break spaces, as text from a web page may',
}

# Scalars stay text for the schema to type, so that `1e-3` is a number and `007` a name.
Value = str | list[str]
Parsed = TypeVar('Parsed')


class _Entry(NamedTuple):
    section: str  # a node's full name, which may hold wildcards
    name: str
    value: Value
    line: int


class _LineError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f'line {line}: {cause}')


def read_parameters(path: Path, node: str | None, ours: Collection[str]) -> dict[str, Value]:
    """Return the parameters of `node`, or else of the file's one post-processor, by dotted name.

    A section with none of the names in `ours` is taken to be another program's.
    """

    def parse(data: bytes) -> dict[str, Value]:
        entries = _entries(data)
        if not entries:
            raise SettingsError(f'{path} holds no parameters')
        return _merged(_chosen(path, entries, node, ours))

    return parse_file(path, parse)


def parse_file(path: Path, parse: Callable[[bytes], Parsed]) -> Parsed:
    """Parse a small file's bytes. YAML's errors become a `SettingsError` with the line."""
    try:
        with path.open('rb') as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise SettingsError(f'{path}: {error.strerror}') from None
    if len(data) > MAX_CONFIG_BYTES:
        raise SettingsError(f'{path} is over {MAX_CONFIG_BYTES} bytes, the limit for a config file')
    try:
        return parse(data)
    except _LineError as error:
        raise SettingsError(f'{path}, {error}') from None
    except yaml.MarkedYAMLError as error:
        raise SettingsError(f'{path}, {_explained(error, data)}') from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(
            f'{path}, byte {error.position}: {error.reason}; save the file as UTF-8 text'
        ) from None


def _explained(error: yaml.MarkedYAMLError, data: bytes) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    cause = f'line {line + 1}: {error.problem}'
    if error.context_mark and error.context_mark.line != line:
        cause += f' {error.context} from line {error.context_mark.line + 1}'
    return cause + ''.join(hint for sign, hint in _HINTS.items() if re.search(sign, data))


def _entries(data: bytes) -> list[_Entry]:
    # Events, since a loader would drop repeated keys and the lines; libyaml's, as in rcl.
    events = yaml.parse(data, yaml.CBaseLoader)
    leaves: list[tuple[list[str], Value, int]] = []
    for event in events:
        if isinstance(event, yaml.MappingStartEvent):
            leaves += _leaves(events, [])
        elif isinstance(event, yaml.NodeEvent) and getattr(event, 'value', None) != '':
            raise _LineError(_line(event), 'expected `name: value`, with a space after the colon')

    has_sections = any(_MARKER in keys for keys, _, _ in leaves)
    entries = []
    for keys, value, line in leaves:
        if _MARKER in keys[:-1]:
            split = keys.index(_MARKER)
            section = _full_name('/'.join(keys[:split]) or _EVERY_NODE)
            entries.append(_Entry(section, '.'.join(keys[split + 1 :]), value, line))
        elif has_sections or keys[0].startswith('/') or any('param' in key for key in keys[:2]):
            raise _LineError(
                line,
                f'{keys[-1]} is not indented under a `{_MARKER}:` key, which has two underscores',
            )
        else:
            entries.append(_Entry(_EVERY_NODE, '.'.join(keys), value, line))
    return entries


def _leaves(
    events: Iterator[yaml.Event], keys: list[str]
) -> Iterator[tuple[list[str], Value, int]]:
    """Consume a mapping, and yield each value in it with its keys and its line."""
    while not isinstance(key := next(events), yaml.MappingEndEvent):
        path, line = [*keys, _text(key, 'a key')], _line(key)
        if len(path) > _MAX_DEPTH:
            raise _LineError(line, f'keys are nested more than {_MAX_DEPTH} deep')
        event = next(events)
        if isinstance(event, yaml.MappingStartEvent):
            yield from _leaves(events, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                items.append(_text(item, f'an item of {path[-1]}'))
            yield path, items, line
        else:
            yield path, _text(event, path[-1]), line


def _text(event: yaml.Event, what: str) -> str:
    if isinstance(event, yaml.AliasEvent):
        raise _LineError(_line(event), f'{what} is an alias, which ROS does not read; write it out')
    if not isinstance(event, yaml.ScalarEvent):
        raise _LineError(_line(event), f'{what} must be one value; ROS reads only flat lists')
    if not event.value and not event.style:
        raise _LineError(_line(event), f'{what} has no value')
    return event.value


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


def _chosen(
    path: Path, entries: list[_Entry], node: str | None, ours: Collection[str]
) -> list[_Entry]:
    settings = (entry for entry in entries if entry.name.partition('.')[0] in ours)
    named = sorted({entry.section for entry in settings} - {_EVERY_NODE})
    if node is None and len(named) > 1:
        raise SettingsError(
            f'{path} has settings for {", ".join(named)}; choose one, as in {path}:{named[0]}'
        )
    node = _full_name(node or (named[0] if named else _EVERY_NODE))
    sections = {entry.section for entry in entries}
    own = {section for section in sections if _matches(section, node)}
    if own.isdisjoint(named):
        # Launch files put a node in a namespace, which a section need not repeat.
        own |= sections & {'/' + node.rpartition('/')[2]}
    if named and own.isdisjoint(named) and node != _EVERY_NODE:
        raise SettingsError(
            f'{path} has settings for {", ".join(named)}, but none for {node}; '
            f'name that node or {_EVERY_NODE} in the file, or choose them as {path}:{named[0]}'
        )
    return [entry for entry in entries if entry.section in own]


def _full_name(name: str) -> str:
    return '/' + '/'.join(filter(None, name.split('/')))


def _matches(section: str, node: str) -> bool:
    """Match as rcl does: `*` stands for one part of a name, and `**` for any number of them."""
    parts = node.split('/')
    reached = {0}
    for wanted in section.split('/'):
        if wanted == '**':
            reached = set(range(min(reached), len(parts) + 1)) if reached else reached
        else:
            reached = {i + 1 for i in reached if i < len(parts) and wanted in ('*', parts[i])}
    return len(parts) in reached


def _merged(entries: list[_Entry]) -> dict[str, Value]:
    """Let a later section override an earlier one, unless that would surprise the writer."""
    latest: dict[str, _Entry] = {}
    for entry in entries:
        first = latest.get(entry.name, entry)
        if first.value != entry.value:
            if first.section == entry.section:
                raise _LineError(entry.line, f'{entry.name} has another value on line {first.line}')
            if entry.section == _EVERY_NODE:
                raise _LineError(
                    entry.line,
                    f'ROS would let {entry.name} here override the one for {first.section} on '
                    f'line {first.line}; put the {_EVERY_NODE} section first',
                )
        latest[entry.name] = entry
    return {name: entry.value for name, entry in latest.items()}
