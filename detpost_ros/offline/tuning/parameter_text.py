"""Changing values in the text of a parameter file, and not a character besides."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import yaml

MARKER = 'ros__parameters'
EVERY_NODE = '/**'


class Entry(NamedTuple):
    key: yaml.Node
    value: yaml.Node


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class ParameterText:
    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = match[0] if (match := re.search(r'\r\n?|\n', text)) else '\n'
        documents = yaml.compose_all(text, yaml.CBaseLoader)
        self._roots = [root for root in documents if isinstance(root, yaml.MappingNode)]
        self._sections = [one for root in self._roots for one in _sections(root, '')]
        self._sections = self._sections or [(EVERY_NODE, root) for root in self._roots]

    def sections(self) -> list[str]:
        """Return the full names of the nodes that the file has parameters for."""
        return list(dict.fromkeys(name for name, _ in self._sections))

    def values(self, section: str) -> dict[str, str]:
        """Return each value as one line that ROS reads, by dotted name."""
        return {name: self._line(one.value) for name, one in self._entries(section)}

    def with_values(self, section: str, values: Mapping[str, str]) -> str:
        """Return the text with some values set, in a section that is added if it is new."""
        present = [(name, one) for name, one in self._entries(section) if name in values]
        edits = [edit for name, one in present for edit in self._replacing(one, values[name])]
        new = [f'{_key(name)}: {values[name]}' for name in values if name not in dict(present)]
        if new and section in self.sections():
            edits.append(self._adding(dict(self._sections)[section], new))
        elif new:
            root = self._roots[-1]
            nested = section_lines(section, values)
            flat = [f'{_key(section)}: {{{MARKER}: {{{", ".join(new)}}}}}']
            edits.append(self._adding(root, flat if root.flow_style else nested))
        text = self.text
        for edit in sorted(edits, reverse=True):
            text = text[: edit.start] + edit.text.replace('\n', self._newline) + text[edit.end :]
        return text

    def _entries(self, section: str) -> Iterator[tuple[str, Entry]]:
        for name, mapping in self._sections:
            yield from _leaves(mapping, '') if name == section else ()

    def _line(self, node: yaml.Node) -> str:
        if isinstance(node, yaml.ScalarNode):
            return quoted(node.value) if node.style or '\n' in node.value else node.value or 'null'
        items = [self._line(item) for item in node.value if isinstance(item, yaml.ScalarNode)]
        if any(re.fullmatch(r'[-+]?\d*\.\d*(e[-+]?\d+)?', item) for item in items):
            items = [item + '.0' * item.lstrip('-+').isdecimal() for item in items]  # of one type
        return f'[{", ".join(items)}]'

    def _replacing(self, entry: Entry, text: str) -> list[Edit]:
        old, new = entry.value, yaml.compose(text, yaml.CBaseLoader)
        if not isinstance(old, yaml.SequenceNode):
            return [Edit(*_span(old), text)]
        if isinstance(new, yaml.SequenceNode) and len(old.value) == len(new.value):
            items = zip(old.value, new.value)
            return [Edit(*_span(one), text[slice(*_span(other))]) for one, other in items]
        # The comments within a list that changes its length go in front of the new one.
        start, end = _span(entry.key)[1], _span(old)[1]
        comments = re.findall(r'(?<=\s)#[^\r\n]*', self.text[start:end])
        indent = ' ' * (entry.key.start_mark.column + 2)
        return [Edit(start, end, ': ' + ''.join(f'{one}\n{indent}' for one in comments) + text)]

    def _adding(self, mapping: yaml.MappingNode, lines: list[str]) -> Edit:
        if mapping.flow_style:
            at = _span(mapping.value[-1][1])[1] if mapping.value else _span(mapping)[0] + 1
            return Edit(at, at, ', ' * bool(mapping.value) + ', '.join(lines))
        # After the last line that holds anything of the mapping, and that line's comment.
        last = len(self.text[: _span(mapping)[1]].rstrip())
        at = last + len(re.split(r'[\r\n]', self.text[last:], maxsplit=1)[0])
        indent = ' ' * mapping.value[0][0].start_mark.column
        return Edit(at, at, ''.join(f'\n{indent}{line}' for line in lines))


def section_lines(section: str, values: Mapping[str, str]) -> list[str]:
    lines = (f'    {_key(name)}: {text}' for name, text in values.items())
    return [f'{_key(section)}:', f'  {MARKER}:', *lines]


def full_name(name: str) -> str:
    return '/' + '/'.join(filter(None, name.split('/')))


def quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).strip()


def _key(name: str) -> str:
    return name if re.fullmatch(r'[\w/][\w./*]*', name) else quoted(name)


def _sections(mapping: yaml.MappingNode, path: str) -> Iterator[tuple[str, yaml.MappingNode]]:
    for key, value in mapping.value:
        if not isinstance(value, yaml.MappingNode):
            continue
        if key.value == MARKER:
            yield full_name(path or EVERY_NODE), value
        else:
            yield from _sections(value, f'{path}/{key.value}')


def _leaves(mapping: yaml.MappingNode, prefix: str) -> Iterator[tuple[str, Entry]]:
    for key, value in mapping.value:
        if isinstance(value, yaml.MappingNode):
            yield from _leaves(value, f'{prefix}{key.value}.')
        else:
            yield prefix + key.value, Entry(key, value)


def _span(node: yaml.Node) -> tuple[int, int]:
    """Return where a node's text begins and ends; YAML's own end takes in later comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        return node.start_mark.index, _span(last)[1]
    return node.start_mark.index, node.end_mark.index
