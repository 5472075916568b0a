"""The parameter file that `tune` writes: a whole new one, or the user's own with new values."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from detpost_ros.core.config import ROS_PARAMETERS, dump_values, setting_names, stated_values
from detpost_ros.core.files import stage_output

from ..configs import Config, ConfigFile, data_files, is_file_setting, load_config
from ..errors import InputError, listing
from ..reports.terminal.tables import printable
from ..thresholds import threshold_values
from .parameter_text import EVERY_NODE, ParameterText, full_name, quoted, section_lines

_BYTE_ORDER_MARK = '\ufeff'
_FIRST_TITLE = '# Tuned by `detpost tune` for '  # as 0.1.0 wrote it


class TunedFile:
    """Where values that were tuned from the config `source` go.

    `config` is what was read from it. `part` is its name, or the one camera that is tuned.
    """

    def __init__(self, path: Path, source: str, config: Config, part: str = '') -> None:
        self._path, self._part, name = path, part, config.name
        self._file = ConfigFile.of(source, name)
        # A file can have values for cameras that only a launch file or --set names.
        cameras = {'cameras': list(config.cameras)} if config.cameras else {}
        self._old = load_config(source, cameras, name)
        text, self._mark, self._encoding = _read(self._file.path)
        self._text = ParameterText(text)
        self._section = _section(self._text, self._file.node, name)
        self._is_in_place = path.exists() and path.samefile(self._file.path)
        if name and not self._is_in_place and re.fullmatch(r'/\w+', self._section):
            # We find a node by its name in any namespace, and ROS does so only with a wildcard.
            self._section = EVERY_NODE + self._section

    def refuse_to_erase_others(self) -> None:
        """A file with others' values can be tuned in place, but not replaced by one without."""
        if self._is_in_place or not self._path.is_file():
            return
        with suppress(yaml.YAMLError, UnicodeError):
            present = ParameterText(_read(self._path)[0])
            if len(sections := present.sections()) > 1:
                raise InputError(
                    f'{self._path} has the parameters of {listing(sections)}, which would be lost; '
                    f'to tune one of them in place, give --config {self._path}:NODE'
                )
            kept, ours = self._whole(self._old), {*setting_names(), *ROS_PARAMETERS, self._part}
            if self._old.cameras:  # the others follow the shared thresholds
                ours -= threshold_values(self._old.settings).keys()
            lost = [
                name
                for section in sections * bool(self._part)
                for name, text in present.values(section).items()
                if name.partition('.')[0] not in ours
                and yaml.safe_load(text) != yaml.safe_load(kept.get(name, ''))
            ]
            if lost:
                raise InputError(
                    f'{self._path} has values for {listing(lost, 3)}, which would be lost; to add '
                    f"{self._part}'s to them, give --config {self._path}"
                )

    def write(self, tuned: Config, origin: Mapping[str, str], *, force: bool) -> None:
        """Write a whole file, or change the config's own. `origin` goes in a comment."""
        title = f'in the section {self._section}' + f', for {self._part}' * bool(self._part)
        if not self._is_in_place:
            whole = '\n'.join([*section_lines(self._section, self._whole(tuned)), ''])
            with stage_output(self._path, force=force) as draft:
                draft.write_text(_headed(whole, title, origin), encoding='utf-8')
            return

        old, new = self._old.parameters(), tuned.parameters()
        if tuned.cameras:
            old['cameras'] = self._file.written.get('cameras')
        changed = {name: value for name, value in new.items() if value != old.get(name)}
        edited = self._text.with_values(self._section, _texts(changed))
        with stage_output(self._path.resolve(), force=force) as draft:
            draft.write_bytes((self._mark + _headed(edited, title, origin)).encode(self._encoding))
            shutil.copymode(self._path, draft)
            source = f'{draft}:{self._file.node or ""}'
            reread = load_config(source, data_files(tuned.settings), tuned.name).parameters()
            if wrong := [name for name in changed if reread.get(name) != new[name]]:
                raise InputError(
                    f'{self._path} is unchanged, since a later section of it would override '
                    f'{wrong[0]} in {self._section}; write to another file'
                )

    def _whole(self, config: Config) -> dict[str, str]:
        """Return every value that a new file needs, as text."""
        prefix, old = f'{config.name}.' * bool(config.name), self._old.parameters()
        set_names = {prefix + name for name in stated_values(config.settings)}
        # What is unset goes unsaid, unless it must override a shared value or the old config.
        values = _texts(
            {
                name: value
                for name, value in config.parameters().items()
                if name in set_names
                or value != old.get(name)
                or name.partition('.')[0] in config.cameras
            }
        )
        files, others = data_files(config.settings), dict[str, str]()
        for one in self._file.chain():
            others |= _as_written(one)
            for name in files.keys() & one.written.keys():
                # ROS would look for a host's relative path from wherever the host is started.
                if not (prefix or Path(str(one.written[name])).expanduser().is_absolute()):
                    values[name] = quoted(os.path.relpath(files[name], self._path.parent.resolve()))
        ros = {name: others[name] for name in others if name.partition('.')[0] in ROS_PARAMETERS}
        others = {name: others[name] for name in others if not name.startswith(prefix)}
        # Other publishers in the file go on as they were, with the plain values that they share.
        has_others = any(
            name.partition('.')[0] not in setting_names() for name in others.keys() - ros
        )
        return (others if has_others else {}) | values | ros


def _as_written(file: ConfigFile) -> dict[str, str]:
    """Return the text of each of a node's values, with paths that hold wherever it goes."""
    text = ParameterText(_read(file.path)[0])
    values = {
        name: line
        for section in text.sections()
        for name, line in text.values(section).items()
        if yaml.load(line, yaml.BaseLoader) == file.written.get(name)
    }
    files = set(filter(is_file_setting, setting_names()))
    for name in values:
        if name.rpartition('.')[2] in files and file.written[name]:
            path = file.path.resolve().parent / os.path.expanduser(str(file.written[name]))
            values[name] = quoted(str(path))
    return values


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    # ROS cannot type an empty list, and writes null for one.
    filled = {name: value for name, value in values.items() if value != []}
    dumped = ParameterText(dump_values(filled)).values(EVERY_NODE)
    return {name: dumped.get(name, 'null') for name in values}


def _read(path: Path) -> tuple[str, str, str]:
    """Return a YAML file's text, its byte order mark if it has one, and its encoding."""
    data = path.read_bytes()
    encoding = yaml.reader.Reader(data).encoding or 'utf-8'
    text = data.decode(encoding)
    mark = _BYTE_ORDER_MARK * text.startswith(_BYTE_ORDER_MARK)
    return text.removeprefix(mark), mark, encoding


def _section(text: ParameterText, node: str | None, name: str) -> str:
    """Return the section that speaks for a node, or for the file's one post-processor, alone."""
    ours = {*setting_names(), name}
    named = [
        section
        for section in text.sections()
        if section != EVERY_NODE and any(n.partition('.')[0] in ours for n in text.values(section))
    ]
    if not (node and named):
        return named[0] if named else EVERY_NODE
    full = full_name(node)
    # Launch files put a node in a namespace, which a section need not repeat.
    short = full_name(full.rpartition('/')[2])
    return short if short in named and full not in named else full


def _headed(text: str, place: str, origin: Mapping[str, str]) -> str:
    """Put a comment on top that says how a section was tuned, in place of an earlier one."""
    title = printable(f'# Tuned by `detpost tune`, {place}')
    lines = [title, *(printable(f'#   {key}: {value}') for key, value in origin.items())]
    earlier = rf'^{re.escape(title)}\r?\n(#   ({"|".join(origin)}): .*\n)*|\A{_FIRST_TITLE}.*\n'
    newline = '\r\n' if '\r\n' in text else '\n'
    return newline.join([*lines, re.sub(earlier, '', text, flags=re.MULTILINE)])
