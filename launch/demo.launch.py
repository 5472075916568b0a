"""Start both nodes on a simulated street, and show it in RViz."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from detpost_ros.nodes.launching import node_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument('rviz', default_value='true', description='Start RViz.'),
            *node_actions('lidar', 'camera'),
            Node(package='detpost_ros', executable='demo_publisher', output='screen'),
            Node(
                package='rviz2',
                executable='rviz2',
                arguments=['--display-config', str(Path(__file__).with_name('demo.rviz'))],
                condition=IfCondition(LaunchConfiguration('rviz')),
            ),
        ]
    )
