"""Progress bars, shown on a terminal once the work has taken a while."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar('Item')


def progress(
    items: Iterable[Item],
    text: str,
    total: int | None = None,
    *,
    shown: bool = True,
    delay: float = 0.5,
) -> Iterable[Item]:
    return tqdm(items, text, total, leave=False, delay=delay, disable=None if shown else True)
