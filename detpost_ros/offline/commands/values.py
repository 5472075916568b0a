"""The types of options' values."""

import argparse
from collections.abc import Callable
from decimal import Decimal
from typing import Any


def number(low: float, high: float, kind: type = float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if low <= kind(text) <= high:
                return kind(text)
        except ValueError:
            pass
        what = 'whole number' if kind is int else 'number'
        raise argparse.ArgumentTypeError(f'{text!r} is not a {what} from {low:g} to {high:g}')

    return parse


def numbers(low: float, high: float, kind: type = float) -> Callable[[str], tuple[Any, ...]]:
    def parse(text: str) -> tuple[Any, ...]:
        return tuple(map(number(low, high, kind), text.strip('[]').replace(',', ' ').split()))

    return parse


def moment(text: str) -> int:
    """Return seconds as nanoseconds, exactly: a float would round a date."""
    number(0, 2**32)(text)
    return int(Decimal(text) * 10**9)
