"""Keeps the ROS processes of the demo, tests and benchmarks off any vehicle's network."""

import fcntl
import functools
import os
import tempfile
from pathlib import Path

PROFILE = Path(__file__).with_name('loopback.xml')

# Above 101 DDS ports fall among Linux's ephemeral ones; people pick the low ids.
_DOMAIN_IDS = range(101, 50, -1)

# Each of these would add a peer or a transport to the profile's own.
_OVERRIDES = (
    'FASTDDS_BUILTIN_TRANSPORTS',
    'FASTDDS_ENVIRONMENT_FILE',
    'ROS2_EASY_MODE',
    'ROS_DISCOVERY_SERVER',
    'ROS_LOCALHOST_ONLY',
    'ROS_STATIC_PEERS',
    'ROS_SUPER_CLIENT',
)


def loopback_environment() -> dict[str, str]:
    """Return this process's environment, changed so that ROS reaches 127.0.0.1 only.

    Every call in one process gives the same domain id, and no other caller has it meanwhile.
    """
    return {
        **{name: value for name, value in os.environ.items() if name not in _OVERRIDES},
        'ROS_DOMAIN_ID': str(_own_domain_id()),
        'RMW_IMPLEMENTATION': 'rmw_fastrtps_cpp',
        'FASTRTPS_DEFAULT_PROFILES_FILE': str(PROFILE),  # up to Jazzy
        'FASTDDS_DEFAULT_PROFILES_FILE': str(PROFILE),
        # LOCALHOST would add a transport that binds every interface.
        'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SYSTEM_DEFAULT',
    }


def enter_loopback() -> None:
    """Confine this process and its children. Call it before `rclpy.init`."""
    os.environ.update(loopback_environment())
    for name in _OVERRIDES:
        os.environ.pop(name, None)


@functools.cache
def _own_domain_id() -> int:
    for domain_id in _DOMAIN_IDS:
        if str(domain_id) != os.environ.get('ROS_DOMAIN_ID') and _claim(domain_id):
            return domain_id
    raise RuntimeError(f'ROS domain ids {_DOMAIN_IDS[-1]} to {_DOMAIN_IDS[0]} are all in use')


def _claim(domain_id: int) -> bool:
    """Take a lock that lasts until this process ends."""
    path = Path(tempfile.gettempdir(), f'detpost_ros_domain_{domain_id}.lock')
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    except PermissionError:  # another user's
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    return True
