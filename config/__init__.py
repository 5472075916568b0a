"""The presets. This folder is installed as `detpost_ros.config`."""
