"""Config files: ROS parameter files, read alike by nodes, commands and Python."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from . import heads, schema
from .camera import CameraSettings
from .errors import SettingsError
from .model_files import TELLING_KEYS, kind_of
from .settings.parameter_file import read_parameters
from .settings.tunables import HEADS, Settings

Source = str | os.PathLike[str]

_PACKAGE = Path(__file__).parents[1]
# Installed inside the package; beside it in a checkout.
PRESET_FOLDER = (
    _PACKAGE / 'config' if (_PACKAGE / 'config').is_dir() else _PACKAGE.parent / 'config'
)

# ROS declares these on every node, so `ros2 param dump` writes them.
ROS_PARAMETERS = ('use_sim_time', 'start_type_description_service', 'qos_overrides')


def presets() -> list[str]:
    return sorted(path.stem for path in PRESET_FOLDER.glob('*.yaml'))


def config_path(source: Source) -> Path:
    """Return the file that a preset's name, a path or `PATH:NODE` stands for."""
    return _locate(source)[0]


def _locate(source: Source) -> tuple[Path, str | None]:
    if source in presets():
        return PRESET_FOLDER / f'{source}.yaml', None
    text = os.path.expanduser(source)
    if os.path.isfile(text):
        return Path(text), None
    file, _, node = text.rpartition(':')
    if os.path.isfile(file):
        return Path(file), node
    suggestion = schema.nearest(Path(text).stem, presets())
    raise SettingsError(f'{text!r} is neither a file nor a preset; {suggestion}')


def load_settings(source: Source, **overrides: Any) -> Settings:
    """Read a preset, by name, or a YAML file; `PATH:NODE` picks one node's part of a file."""
    if source in presets() and 'preset' not in overrides and 'config' not in overrides:
        return settings_from({'preset': source, **overrides})
    return settings_from({**read_config(source), **overrides})


def settings_from(values: Mapping[str, Any]) -> Settings:
    """Check values by plain or dotted name, which start from a `config` or `preset` if named."""
    own = expanded(values)
    if not own.get('head'):
        raise SettingsError(_no_model(own))
    head = heads.named(str(own['head']))
    cameras = camera_names(own) if 'cameras' in schema.declared(head) else ()
    known, shared = schema.declared(head), {}
    for name, value in own.items():
        base = name.partition('.')[0]
        if base in known or not (cameras and '.' in name):
            shared[name] = value
        elif base not in cameras:
            suggestion = schema.nearest(base, [*cameras, *known])
            raise SettingsError(f'{name!r}: there is no camera or setting {base!r}; {suggestion}')
    settings = head(**schema.merged(head, {}, shared))
    _cameras_of(settings, own)
    return settings


def cameras_from(values: Mapping[str, Any]) -> dict[str, Settings]:
    """Return the settings of each of `cameras`: the shared ones, and over them those of `NAME.`."""
    return _cameras_of(settings_from(values), expanded(values))


def change_cameras(
    settings: Settings, changes: Mapping[str, Any]
) -> tuple[Settings, dict[str, Settings]]:
    """Return `settings.changed(changes)`, and each camera's with the changes under `NAME.`."""
    names = camera_names({'cameras': getattr(settings, 'cameras', None), **changes})
    shared = settings.changed(
        {name: value for name, value in changes.items() if name.partition('.')[0] not in names}
    )
    return shared, _cameras_of(shared, changes)


def _cameras_of(shared: Settings, values: Mapping[str, Any]) -> dict[str, Settings]:
    cameras = {}
    for name in shared.cameras if isinstance(shared, CameraSettings) else ():
        try:  # no two cameras can be in one frame
            cameras[name] = shared.changed({'frame_id': '', **own_part(values, name)})
        except SettingsError as error:
            raise SettingsError(f'camera {name}: {error}') from None
    return cameras


def camera_names(values: Mapping[str, Any]) -> tuple[str, ...]:
    parameter = schema.declared(CameraSettings)['cameras']
    return schema.checked(parameter, 'cameras', values.get('cameras'))


def expanded(values: Mapping[str, Any]) -> dict[str, Any]:
    """Put the values of a `config` or `preset` in its place, and leave ROS's own out."""
    own = dict(values)
    if config := own.pop('config', None):
        own = {**read_config(str(config)), **own}
    if preset := own.pop('preset', None):
        if preset not in presets():
            raise SettingsError(f'no preset {preset!r}; {schema.nearest(str(preset), presets())}')
        own = {**_for_classes(read_config(preset), own.get('class_names')), **own}
    return {name: value for name, value in own.items() if name.split('.')[0] not in ROS_PARAMETERS}


def _for_classes(preset: dict[str, Any], class_names: Any) -> dict[str, Any]:
    """Leave out a preset's values for classes that the user's model lacks."""
    if not isinstance(class_names, (list, tuple)):
        return preset
    kept = ('', *map(str, class_names))
    return {name: value for name, value in preset.items() if name.partition('.')[2] in kept}


def _no_model(names: Iterable[str]) -> str:
    known = setting_names()
    for name in names:
        if (base := name.partition('.')[0]) not in known:
            return f'unknown setting {name!r}; {schema.nearest(base, known)}'
    return f'the settings name no model; add a head, or a preset of {", ".join(presets())}'


def setting_names() -> set[str]:
    return {'config', 'preset'}.union(*map(schema.declared, HEADS.values()))


def read_config(source: Source, node: str | None = None, part: str = '') -> dict[str, Any]:
    """Return a file's parameters by dotted name, as text that is not yet checked.

    `node` is the full name of the node that reads it. A file with settings for other nodes, and
    none for this one, is refused. Without `node`, the file must describe one post-processor.
    Values under `PART.` are those of the named `DetectionPublisher`, and beat plain ones.
    """
    path, chosen = _locate(source)
    try:
        values = read_parameters(path, chosen or node, {*setting_names(), part})
    except SettingsError as error:
        if kind_of(path):
            raise SettingsError(f'{_needs_init(path)}. Read as a config: {error}') from None
        raise
    keys = {name.partition('.')[0] for name in values}
    if keys & TELLING_KEYS.keys() and keys.isdisjoint({'config', 'preset', 'tensor_names'}):
        raise SettingsError(_needs_init(path))
    if part:
        values = own_part(values, part, shares=True)
    for name, value in values.items():
        if name.endswith('_file') and '.' not in name and value and isinstance(value, str):
            values[name] = str(path.resolve().parent / os.path.expanduser(value))
    return values


def _needs_init(path: Path) -> str:
    return f"{path} is a model's file; `detpost init {path} -o model.yaml` writes its config"


def own_part(values: Mapping[str, Any], part: str, *, shares: bool = False) -> dict[str, Any]:
    """Return the values under `PART.`, without it; if it `shares`, over all the others."""
    prefix = f'{part}.'
    own = {name[len(prefix) :]: value for name, value in values.items() if name.startswith(prefix)}
    others = {name: value for name, value in values.items() if not name.startswith(prefix)}
    return others | own if shares else own


def dump_config(settings: Settings) -> str:
    """Write a whole parameter file. Empty lists are left out, since rcl cannot type them."""
    return dump_values(stated_values(settings))


def stated_values(settings: Settings) -> dict[str, Any]:
    """Return the values by dotted name, without empty lists and classes that have none."""
    return {
        each.name: each.value
        for each in schema.describe(settings)
        if each.value != [] and not (each.per_class and each.value == each.unset)
    }


def dump_values(values: Mapping[str, Any]) -> str:
    """Write a parameter file of these values, by plain or dotted name."""
    lines = ['/**:', '  ros__parameters:']
    for name, value in values.items():
        lines.append(f'    {_yaml(name) if "." in name else name}: {_yaml(value)}')
    return '\n'.join(lines) + '\n'


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f'[{", ".join(map(_yaml, value))}]'
    if isinstance(value, float):
        return yaml.safe_dump(value).splitlines()[0]  # 1.0e-05, which every YAML reader types
    # Text is always quoted: rcl would take a name such as `1e3` or `n` for another type.
    return json.dumps(value, ensure_ascii=False)
