"""`detpost load`: a config file into a running node, all of it or nothing."""

import argparse
import os
import time
from collections.abc import Collection
from typing import Any

from detpost_ros.core import SettingsError, heads, schema
from detpost_ros.core.config import expanded, read_config, settings_from

_ASK_AGAIN = 1.0  # seconds; a reply is lost if the node has not found this client yet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('node', metavar='NODE', help='its full name, such as /lidar/lidar_node')
    parser.add_argument('config', metavar='PRESET_OR_FILE', help='the settings to load')
    parser.add_argument('--name', default='', help='of a DetectionPublisher or camera in the node')
    parser.add_argument(
        '--timeout', type=float, default=10, metavar='SECONDS', help='to find it (default: 10)'
    )


def run(args: argparse.Namespace) -> int:
    try:
        import rclpy
        from rcl_interfaces.srv import ListParameters, SetParametersAtomically
        from rclpy.parameter import Parameter
    except ImportError as error:
        raise SettingsError(f'this command needs ROS; source it first ({error})') from None

    target, prefix = '/' + args.node.strip('/'), f'{args.name}.' * bool(args.name)
    stated = read_config(args.config, target, args.name)
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node(f'_detpost_load_{os.getpid()}')

    def call(service_type: Any, service: str, **request: Any) -> Any:
        client = node.create_client(service_type, f'{target}/{service}')
        deadline = time.monotonic() + args.timeout
        while time.monotonic() < deadline:
            if client.wait_for_service(_ASK_AGAIN):
                reply = client.call_async(service_type.Request(**request))
                rclpy.spin_until_future_complete(node, reply, timeout_sec=_ASK_AGAIN)
                if reply.done():
                    return reply.result()
        raise SettingsError(f'{target} did not answer in {args.timeout:g} s')

    try:
        declared = call(ListParameters, 'list_parameters').result.names
        values = changes_for(stated, [n[len(prefix) :] for n in declared if n.startswith(prefix)])
        given = [Parameter(prefix + name, value=value) for name, value in values.items()]
        parameters = [parameter.to_parameter_msg() for parameter in given]
        result = call(SetParametersAtomically, 'set_parameters_atomically', parameters=parameters)
    finally:
        node.destroy_node()
        rclpy.shutdown()
    if not result.result.successful:
        raise SettingsError(f'{target} refused it, and is unchanged: {result.result.reason}')
    print(f'Loaded {args.config} into {target}.')
    return 0


def changes_for(stated: dict[str, Any], declared: Collection[str]) -> dict[str, Any]:
    """Return what a file says. One that names its model also resets the tunables that it omits."""
    whole = expanded(stated)
    values = {name: whole[name] for name in stated if name in whole}
    if not whole.get('head'):
        return values
    # A dump of a host's parameters holds its own too.
    known = schema.declared(heads.named(whole['head']))
    own = {n: v for n, v in whole.items() if n.partition('.')[0] in known or n not in declared}
    settings = settings_from(own)
    # The node may have its image's size from a launch file, and that is no part of a tuning.
    tunables = {
        each.name: each.value
        for each in schema.describe(settings)
        if each.tunable and each.name in declared and each.name != 'image_size'
    }
    return tunables | values | {'head': settings.head}
