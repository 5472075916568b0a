"""Settings as they are typed on a command line."""

import argparse
from typing import Any

import yaml

from ..errors import SettingsError


def assignment(text: str) -> tuple[str, str]:
    """The type of an option such as `--set`."""
    name, sign, value = text.partition('=')
    if not sign or not name.strip():
        raise argparse.ArgumentTypeError(f'{text!r} is not of the form NAME=VALUE')
    return name.removesuffix(':').strip(), value.strip()  # ROS users type NAME:=VALUE


def text_or_list(name: str, text: str) -> Any:
    """Split a value in square brackets. Its items stay text, for the settings to type."""
    try:
        return yaml.load(text, yaml.BaseLoader) if text.startswith('[') else text
    except yaml.YAMLError:
        raise SettingsError(f'{name}: {text!r} is not a list like [1, 2]') from None
