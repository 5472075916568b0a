"""Rewrite the tables in docs/configuration.md from the settings' own declarations.

Run it after changing a setting: .venv/bin/python -m tools.parameter_tables
"""

import json
from collections import defaultdict
from pathlib import Path

from detpost_ros.core import load_settings, schema
from detpost_ros.core.config import presets
from detpost_ros.core.schema import Parameter
from detpost_ros.core.settings.node_options import NodeSettings
from detpost_ros.core.settings.tunables import HEADS

PAGE = Path(__file__).parents[1] / 'docs/configuration.md'
MARKER = '<!-- The rest is written by `python -m tools.parameter_tables`. -->\n'

_TYPES = {bool: 'true, false', int: 'integer', float: 'number', str: 'text'}


def current_page() -> str:
    prose = PAGE.read_text(encoding='utf-8').partition(MARKER)[0]
    return prose + MARKER + '\n'.join(['', *_heads_table(), *_parameter_tables(), ''])


def _heads_table() -> list[str]:
    presets_of = defaultdict(list)
    for preset in presets():
        presets_of[load_settings(preset).head].append(preset)
    lines = ['### Heads', '', '| `head` | Presets | Tensors |', '| --- | --- | --- |']
    for name, head in sorted(HEADS.items()):
        summary = (head.__doc__ or '').splitlines()[0]
        lines.append(f'| `{name}` | {_listed(presets_of[name])} | {summary} |')
    return lines


def _parameter_tables() -> list[str]:
    """Give each row once, under the set of heads that declare it alike."""
    heads_of: dict[str, list[str]] = defaultdict(list)
    for name, head in sorted(HEADS.items(), key=lambda item: (item[1].sensor, item[0])):
        for parameter in schema.declared(head).values():
            heads_of[_row(parameter)].append(name)
    node_rows = [_row(parameter) for parameter in schema.declared(NodeSettings).values()]

    tables: dict[str, list[str]] = defaultdict(list)
    for row, names in sorted(heads_of.items(), key=lambda item: -len(item[1])):
        if row not in node_rows:
            tables[_title(names)].append(row)
    for title in [title for title in tables if not title.startswith('Every')]:
        tables['Some heads'] += [f'| **{title}** |', *tables.pop(title)]
    tables['Nodes'] = node_rows
    header = ['| Parameter | Values | Default | Live | Meaning |', '| --- ' * 5 + '|']
    return [
        line for title, rows in tables.items() for line in ['', f'### {title}', '', *header, *rows]
    ]


def _title(names: list[str]) -> str:
    if len(names) == len(HEADS):
        return 'Every head'
    for sensor in 'camera', 'lidar':
        if set(names) == {name for name, head in HEADS.items() if head.sensor == sensor}:
            return f'Every {sensor} head'
    return _listed(names)


def _row(parameter: Parameter) -> str:
    name = parameter.name + '.CLASS' * parameter.per_class
    default = parameter.unset if parameter.per_class else parameter.value
    shown = '' if default in ('', ()) else f'`{json.dumps(default)}`'.replace('"', '')
    live = 'yes' * parameter.tunable
    return f'| `{name}` | {_values(parameter)} | {shown} | {live} | {parameter.text} |'


def _values(parameter: Parameter) -> str:
    values = _listed(list(parameter.choices)) if parameter.choices else _TYPES[parameter.type]
    if parameter.limits:
        values += ' from {:.10g} to {:.10g}'.format(*parameter.limits)
    if parameter.special is not None:
        values += f', or {parameter.special:g}'
    if parameter.is_list:
        return f'list of {parameter.length}: {values}' if parameter.length else f'list: {values}'
    return values


def _listed(names: list[str]) -> str:
    return ', '.join(f'`{name}`' for name in names)


if __name__ == '__main__':
    PAGE.write_text(current_page(), encoding='utf-8')
