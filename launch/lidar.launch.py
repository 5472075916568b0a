"""Start `lidar_node`. `ros2 launch` lists the arguments with `--show-args`."""

from launch import LaunchDescription

from detpost_ros.nodes.launching import node_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(node_actions('lidar'))
