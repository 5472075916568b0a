"""What a `--config` says, and the files behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detpost_ros.core import Settings, SettingsError, schema
from detpost_ros.core.camera import check_part_name
from detpost_ros.core.config import (
    camera_names,
    cameras_from,
    config_path,
    own_part,
    presets,
    read_config,
    setting_names,
    settings_from,
)
from detpost_ros.core.settings.parameter_file import Value, read_parameters

from .errors import listing

_MODEL_KEYS = ('head', 'preset', 'config')


@dataclass(frozen=True)
class Config:
    """The settings of a node and its `cameras`, or of the `DetectionPublisher` of a `name`."""

    settings: Settings
    cameras: Mapping[str, Settings] = field(default_factory=dict)
    name: str = ''
    stated: frozenset[str] = frozenset()  # the parameters that were given a value

    def parameters(self) -> dict[str, Any]:
        """Return the node's, and under `NAME.` those that a camera does not take from it."""
        shared = self.settings.flat()
        own = {
            f'{camera}.{name}': value
            for camera, settings in self.cameras.items()
            for name, value in settings.flat().items()
            if f'{camera}.{name}' in self.stated
            or value != ('' if name == 'frame_id' else shared.get(name))
        }
        prefix = f'{self.name}.' * bool(self.name)
        return {prefix + name: value for name, value in shared.items()} | own


def load_config(
    source: str, changes: Mapping[str, Any] | None = None, name: str = '', camera: str = ''
) -> Config:
    """Read a config as the node would, or as the `DetectionPublisher` of a `name`.

    With a `camera`, or a name that is one, plain `changes` are to that camera.
    """
    changes = dict(changes or {})
    if name:
        check_part_name('--name', name)
        own, own_changes = _values(source, name), own_part(changes, name, shares=True)
        if name not in camera_names(own | own_changes):
            # The file may also hold the host's parameters, and other publishers'.
            known = setting_names()
            ours = {key: value for key, value in own.items() if _is_ours(key, known)}
            if not ours.keys() & _MODEL_KEYS:
                _ask_for_name(source, own)
            return Config(settings_from(ours | own_changes), name=name)
        camera = name
    values = _values(source, '')
    if not values.keys() & _MODEL_KEYS:
        _ask_for_name(source, values)
    if camera in (cameras := camera_names(values | changes)):
        changes = {
            key if key.partition('.')[0] in (*cameras, 'cameras') else f'{camera}.{key}': value
            for key, value in changes.items()
        }
    values |= changes
    return Config(settings_from(values), cameras_from(values), stated=frozenset(values))


def _values(source: str, name: str) -> dict[str, Any]:
    """Return a config's values over those of the file that it starts from."""
    if source in presets():
        return {'preset': source}
    values = read_config(source, part=name)
    if base := values.pop('config', None):
        values = read_config(str(base), part=name) | values
    return values


def _is_ours(key: str, known: set[str]) -> bool:
    base = key.partition('.')[0]
    return base in known or schema.resembles(base, known)


def _ask_for_name(source: str, values: Mapping[str, Any]) -> None:
    parts = (key.partition('.') for key in values)
    if names := list(dict.fromkeys(part for part, _, key in parts if key in _MODEL_KEYS)):
        raise SettingsError(
            f'{source} is for a DetectionPublisher named {listing(names)}; give --name {names[0]}'
        )


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    node: str | None  # as in PATH:NODE
    name: str
    written: dict[str, Value]  # that node's parameters, with paths as they stand in the file

    @classmethod
    def of(cls, source: str, name: str = '') -> 'ConfigFile':
        path = config_path(source)
        is_whole = source in presets() or Path(source).expanduser() == path
        node = None if is_whole else source.rpartition(':')[2] or None
        return cls(path, node, name, read_parameters(path, node, {*setting_names(), name}))

    def chain(self) -> list['ConfigFile']:
        """Return the file that this one starts from, if it names one, and then itself."""
        base = self.written.get(f'{self.name}.config') or self.written.get('config')
        return [ConfigFile.of(str(base), self.name), self] if base else [self]


def data_files(settings: Settings) -> dict[str, Path]:
    """Return the files that settings name, such as `anchors_file`."""
    values = settings.flat()
    return {name: Path(values[name]) for name in values if is_file_setting(name) and values[name]}


def is_file_setting(name: str) -> bool:
    return name.endswith('_file') and '.' not in name


def config_paths(source: str, config: Config) -> list[Path]:
    """Return every file that was read for a config; the last is its own."""
    every = (config.settings, *config.cameras.values())
    files = [path for settings in every for path in data_files(settings).values()]
    return [*files, *(one.path for one in ConfigFile.of(source, config.name).chain())]
