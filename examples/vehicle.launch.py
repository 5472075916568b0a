"""A lidar and six cameras from one parameter file: `ros2 launch examples/vehicle.launch.py`."""

from pathlib import Path

from launch import LaunchDescription

from detpost_ros.nodes.launching import node_actions


def generate_launch_description() -> LaunchDescription:
    config = str(Path(__file__).resolve().with_name('vehicle.yaml'))
    return LaunchDescription(node_actions('lidar', 'camera', config=config))
