"""The parts that the launch files share. Imports `launch`, so only they import it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.launch_context import LaunchContext
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from detpost_ros.core import schema
from detpost_ros.core.settings.arguments import text_or_list
from detpost_ros.nodes import DEFAULT_PRESETS

Arguments = Mapping[str, tuple[str, str]]  # by name: the default, and a description
Start = Callable[[dict[str, str]], list[Node]]

_TOPICS = {
    'lidar': ['tensors', 'detections', 'candidates', 'objects', 'boxes', 'markers', 'label_info'],
    'camera': [
        'tensors',
        'camera_info',
        'detections',
        'candidates',
        'label_info',
        'image',
        'debug_image',
    ],
}
# Each replaces the config's value only if it is given.
_SETTINGS = {
    'score_threshold': 'Lower scores are dropped.',
    'nms_threshold': 'A box is dropped if its IoU with a better one is above this.',
}
_CAMERA_SETTINGS = {'image_size': '[height, width], if there is no camera_info.'}
_CAMERAS = {'cameras': ('', "Several cameras' names, as in [front, rear].")}
_RESPAWN = {'respawn': ('false', 'Start a node again if it ends.')}
_FLAG = schema.Parameter('', bool, False, False, '')
_RESPAWN_DELAY = 1.0  # seconds


class _Taken(str):
    """The value of an argument that one of our launch files has used up."""


def node_actions(*sensors: str, config: str = '') -> list[Any]:
    """Declare launch arguments, and start a node for each sensor.

    Of several nodes, each has its sensor before the names of its own arguments.
    """
    prefixes = {sensor: f'{sensor}_' * (len(sensors) > 1) for sensor in sensors}
    arguments = {
        prefix + name: argument
        for sensor, prefix in prefixes.items()
        for name, argument in _arguments_of(sensor, config or DEFAULT_PRESETS[sensor]).items()
    }

    def start(given: dict[str, str]) -> list[Node]:
        return [_node(sensor, given, prefix) for sensor, prefix in prefixes.items()]

    return with_arguments(arguments | (_CAMERAS if 'camera' in sensors else {}), start)


def _arguments_of(sensor: str, config: str) -> Arguments:
    settings = _SETTINGS | (_CAMERA_SETTINGS if sensor == 'camera' else {})
    return {
        'config': (config, 'A preset, or the path of a config file.'),
        'namespace': (sensor, "The node's namespace."),
        **{topic: (topic, f'The topic for `{topic}`.') for topic in _TOPICS[sensor]},
        **{name: ('', text) for name, text in settings.items()},
    }


def _node(sensor: str, given: dict[str, str], prefix: str) -> Node:
    own = given | {name: given[prefix + name] for name in _arguments_of(sensor, '')}
    names = ['config', *_SETTINGS, *([*_CAMERA_SETTINGS, *_CAMERAS] if sensor == 'camera' else [])]
    settings = {name: own[name] for name in names if own[name]}
    return node_action(sensor, own, settings, {topic: own[topic] for topic in _TOPICS[sensor]})


def node_action(
    sensor: str, given: Mapping[str, str], settings: Mapping[str, Any], topics: Mapping[str, str]
) -> Node:
    """Start a node, which types the settings that are text."""
    values = {**settings, 'use_sim_time': given['use_sim_time']}
    return Node(
        package='detpost_ros',
        executable=f'{sensor}_node',
        name=f'{sensor}_node',
        namespace=given['namespace'],
        parameters=[{name: _parameter(name, value) for name, value in values.items()}],
        remappings=list(topics.items()),
        output='screen',
        respawn=schema.checked(_FLAG, 'respawn', given['respawn']),
        respawn_delay=_RESPAWN_DELAY,
    )


def with_arguments(arguments: Arguments, start: Start) -> list[Any]:
    """Declare arguments that belong to one inclusion of a launch file, and start nodes with them.

    ROS leaves an included file's arguments in place for all that follow. So the defaults stay in a
    scope, and a value that was given is marked: it still serves the including file, but not the
    next of ours.
    """
    arguments = {**arguments, **_RESPAWN}
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    shared = DeclareLaunchArgument(
        'use_sim_time', default_value='false', description='Follow /clock.'
    )
    take = partial(_take, arguments=arguments, start=start)
    return [GroupAction([*declarations, shared]), OpaqueFunction(function=take)]


def _take(context: LaunchContext, arguments: Arguments, start: Start) -> list[Node]:
    present = context.launch_configurations
    given = {'use_sim_time': present.get('use_sim_time', 'false')}
    for name, (default, _) in arguments.items():
        value = present.get(name)
        given[name] = default if value is None or isinstance(value, _Taken) else value
        if value is not None:
            present[name] = _Taken(value)
    return start(given)


def _parameter(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = text_or_list(name, value)
    return ParameterValue(value, value_type=str if isinstance(value, str) else list[str])
