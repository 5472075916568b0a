"""Prints, as JSON, what ROS's own parser gives the node /roof/lidar_node from each file."""

import json
import sys

import rclpy


def parameters_in(path):
    arguments = ['--ros-args', '--params-file', path]
    quiet = {'enable_rosout': False, 'start_parameter_services': False}
    node = rclpy.create_node('lidar_node', namespace='/roof', cli_args=arguments, **quiet)
    node.destroy_node()
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


if __name__ == '__main__':
    rclpy.init(args=[])
    # Nodes share one DDS participant, which lives as long as any of them.
    keeper = rclpy.create_node('keeper')
    print(json.dumps([parameters_in(path) for path in sys.argv[1:]], default=list))
