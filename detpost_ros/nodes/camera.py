"""`camera_node`: 2D boxes in source-image pixels from the tensors of a camera detector."""

import sys

from detpost_ros.nodes.process import run


def main() -> int:
    """Run the node until a signal ends it."""
    return run('camera')


if __name__ == '__main__':
    sys.exit(main())
