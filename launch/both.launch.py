"""Start both nodes. Their arguments begin with `lidar_` and `camera_`, as in `lidar_config`."""

from launch import LaunchDescription

from detpost_ros.nodes.launching import node_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(node_actions('lidar', 'camera'))
