"""The settings that every head has, and the files that they are read from."""

from .tunables import Settings, Window

__all__ = ['Settings', 'Window']
