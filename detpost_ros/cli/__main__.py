"""`python -m detpost_ros.cli`."""

import sys

from detpost_ros.cli import main

sys.exit(main())
