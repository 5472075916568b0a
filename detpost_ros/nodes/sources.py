"""Where settings come from: a config, then parameter files in order, then `-p`.

In our own nodes, parameter files go through the core's reader, not rcl's, so that a file means
just what it means to the commands and to Python, and one for another node is refused.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from rclpy.node import Node

from detpost_ros.core import Settings, SettingsError, heads, schema
from detpost_ros.core.config import (
    Source,
    camera_names,
    expanded,
    own_part,
    read_config,
    settings_from,
)
from detpost_ros.core.settings.tunables import HEADS
from detpost_ros.nodes import DEFAULT_PRESETS

Warn = Callable[[str], object]


def split_parameter_files(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Take every `--params-file FILE` out of a command line."""
    rest, files = [], []
    arguments = iter(argv)
    for argument in arguments:
        if argument == '--params-file' and (file := next(arguments, None)) is not None:
            files.append(file)
        else:
            rest.append(argument)
    return rest, files


def overrides_of(node: Node) -> dict[str, Any]:
    # rclpy shows an override only to whoever declares its name, and ours depend on the model.
    return {name: given.value for name, given in node._parameter_overrides.items()}


def gather(node: str, files: Iterable[str], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters of the node with the full name `node`, unchecked."""
    values: dict[str, Any] = {}
    for file in files:
        values |= read_config(file, node=node)
    values |= overrides
    config = values.pop('config', None)
    return read_config(str(config), node=node) | values if config else values


def values_for(sensor: str, values: Mapping[str, Any], warn: Warn) -> dict[str, Any]:
    """Check the parameters of one of our nodes, and return those that are its settings."""
    if not values.get('head') and not values.get('preset'):
        values = {**values, 'preset': DEFAULT_PRESETS[sensor]}
        warn(f'no config is given, so the model is taken to be {values["preset"]}')
    values = expanded(values)
    # A launch file can share a parameter among all its nodes.
    foreign = _foreign(values, _head_of(values), camera_names(values))
    if foreign:
        warn(f'ignoring {", ".join(foreign)}: this node has no such setting')
    values = {name: values[name] for name in values if name not in foreign}
    settings = settings_from(values)
    if settings.sensor != sensor:
        raise SettingsError(
            f'{settings.head} is a {settings.sensor} model: it needs {settings.sensor}_node, '
            f'not {sensor}_node'
        )
    return values


def gather_host_values(
    node: Node, config: Source | None, name: str, keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the values of a `DetectionPublisher` in a node that has parameters of its own."""
    overrides = {key: value for key, value in overrides_of(node).items() if not is_hosts(node, key)}
    overrides = own_part(overrides, name) if name else overrides
    config = overrides.pop('config', None) or config
    in_file = read_config(config, node.get_fully_qualified_name(), name) if config else {}
    model: dict[str, Any] = {key: overrides[key] for key in ('head', 'preset') if key in overrides}
    head = _head_of(expanded({**in_file, **keywords, **model}))
    known, warn = schema.declared(head), node.get_logger().warning
    has_cameras = 'cameras' in known and not name
    cameras = camera_names(expanded({**in_file, **keywords}) | overrides) if has_cameras else ()

    # A dump of the host's parameters holds its own too.
    for key in _foreign(expanded(in_file), head, cameras):
        in_file.pop(key, None)
    for key in [key for key in overrides if key not in model]:
        if (base := key.partition('.')[0]) not in known and base not in cameras:
            if schema.resembles(base, known):
                warn(f'the parameter {key} is no setting; {schema.nearest(base, known)}')
            del overrides[key]
    return {**in_file, **keywords, **overrides}


def is_hosts(node: Node, name: str) -> bool:
    """Tell whether the node has declared a name, other than automatically from its overrides."""
    if not node.has_parameter(name):
        return False
    # rclpy keeps no record of that, but it declares those before any other parameter.
    declared = node.get_parameters_by_prefix('')
    automatic = takewhile(overrides_of(node).__contains__, declared)
    return name not in automatic or bool(node.describe_parameter(name).description)


def _head_of(values: Mapping[str, Any]) -> type[Settings]:
    # With no head, `settings_from` says what is missing.
    return heads.named(str(values['head'])) if values.get('head') else type(settings_from(values))


def _foreign(names: Iterable[str], head: type[Settings], cameras: Iterable[str] = ()) -> list[str]:
    """Return the names that are not, and do not resemble, a setting of a model for this sensor."""
    kin = [other for other in (head, *HEADS.values()) if other.sensor == head.sensor]
    known = {'config', 'preset', *cameras}.union(*map(schema.declared, kin))
    bases = {name: name.partition('.')[0] for name in names}
    return [
        n for n, base in bases.items() if base not in known and not schema.resembles(base, known)
    ]
