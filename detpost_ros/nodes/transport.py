"""What a process needs to send or receive frames of many megabytes."""

import logging
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

from detpost_ros.messages.memory import keep_freed_pages

PROFILE = Path(__file__).with_name('large_frames.xml')
RECEIVER_PROFILE = Path(__file__).with_name('receiver.xml')
SHARED_MEMORY = Path('/dev/shm')

_PROFILE_VARIABLES = ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE')
_LEAST_SEGMENT = 2**23  # two frames of YOLOv8, the smallest that the default transport loses

_log = logging.getLogger('detpost_ros')


def prepare_for_large_frames() -> None:
    """Tune malloc, and name our Fast DDS profile unless the user has. Call before `rclpy.init`.

    Logs a warning, with the cause, if large frames would still be lost.
    """
    profile = _name_profile(PROFILE)
    if 'fast' in os.environ.get('RMW_IMPLEMENTATION', 'fast') and (cause := _obstacle(profile)):
        _log.warning('detpost_ros: frames of several MB will be lost or slow: %s', cause)


def prepare_to_receive() -> None:
    """Do the same for a process that only receives such frames, and needs no room to send them."""
    _name_profile(RECEIVER_PROFILE)


def _name_profile(ours: Path) -> str:
    keep_freed_pages()
    if named := [*filter(None, map(os.environ.get, _PROFILE_VARIABLES))]:
        return named[0]
    os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, str(ours)))
    return str(ours)


def _obstacle(profile: str) -> str | None:
    try:
        descriptors = ElementTree.parse(profile).iterfind('.//{*}transport_descriptor')
        shared = [each for each in descriptors if each.findtext('{*}type', '').strip() == 'SHM']
        segment = max((int(each.findtext('{*}segment_size', '0')) for each in shared), default=0)
    except (OSError, ElementTree.ParseError, ValueError) as error:
        return f'the Fast DDS profile {profile} cannot be read: {error}'
    if segment < _LEAST_SEGMENT:
        lack = 'too small a segment_size' if shared else 'no shared-memory transport, only UDP'
        return f'the Fast DDS profile {profile} has {lack}. Copy the transport of {PROFILE} into it'
    free = shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else 0
    if free < segment:
        return (
            f'{SHARED_MEMORY} has {free >> 20} MB free, and the profile needs {segment >> 20} MB '
            'of shared memory. In Docker, run with --ipc=host or --shm-size'
        )
    return None
