"""`lidar_node`: 3D boxes from the tensors of a lidar detector."""

import sys

from detpost_ros.nodes.process import run


def main() -> int:
    """Run the node until a signal ends it."""
    return run('lidar')


if __name__ == '__main__':
    sys.exit(main())
