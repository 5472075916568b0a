"""Model families. Each module here declares one, and is found without being listed."""

import importlib
import pkgutil

from ..errors import SettingsError
from ..schema import nearest
from ..settings.tunables import HEADS, Settings

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f'{__name__}.{_module.name}')


def named(head: str) -> type[Settings]:
    """Return one of our heads, or import the user's own, given as `package.module:Class`."""
    if head in HEADS:
        return HEADS[head]
    module, colon, name = head.partition(':')
    if not colon:
        raise SettingsError(
            f'unknown head {head!r}; {nearest(head, HEADS)} One of your own is package.module:Class'
        )
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:  # the user's code can raise anything
        raise SettingsError(
            f'head {head!r} cannot be loaded: {type(error).__name__}: {error}'
        ) from error
    if not (isinstance(found, type) and issubclass(found, Settings) and hasattr(found, 'sensor')):
        raise SettingsError(f'head {head!r} is no subclass of CameraSettings or LidarSettings')
    return found
