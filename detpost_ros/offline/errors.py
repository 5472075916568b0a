"""What the bag tools raise, and the wording that their messages share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A bag, a label file or an option is wrong. The message names the place and the cause."""


def listing(names: Iterable[object], limit: int = 12) -> str:
    texts = [str(name) for name in names]
    more = f' and {len(texts) - limit} more' if len(texts) > limit else ''
    return ', '.join(texts[:limit]) + more if texts else 'none'


def nearest(name: str, known: Iterable[str]) -> str:
    """Return the end of a message that points to the closest known name."""
    closest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)
    return f'; the nearest is {closest[0]!r}' if closest else ''


def seconds(nanoseconds: int) -> str:
    whole, fraction = divmod(abs(nanoseconds), 10**9)
    return f'{"-" * (nanoseconds < 0)}{whole}.{fraction:09d}'.rstrip('0').rstrip('.')
