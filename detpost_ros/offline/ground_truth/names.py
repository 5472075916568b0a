"""Finding a frame's labels by its name, after a labelling tool has had its way with it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..errors import InputError, listing
from ..folders import stamp_in_name
from .labels import Labels, Truth

# What Label Studio puts in front of a name, unless it may be a date, and Roboflow behind it.
_ADDITIONS = re.compile(
    r'^(?!\d{8})[0-9a-f]{8}-(?=.)|_(jpe?g|png|bmp|webp)\.rf\.\w+$', re.IGNORECASE
)


def original_name(name: str) -> str:
    return _ADDITIONS.sub('', name)


def name_key(name: str) -> str:
    """Return what is left if tools drop zeros in front, or change spaces and dots."""
    return re.sub(r'[\W_]+', '-', name).lstrip('0')


def name_keys(name: str) -> set[str]:
    """Return the `name_key` of each frame that an image of this name may show."""
    return {name_key(name), name_key(original_name(name))}


def stamps_in_names(truth: Truth) -> list[int]:
    """Return each frame's stamp, if all are named after theirs."""
    # Roboflow turns a dot into a dash.
    names = (original_name(labels.name or '') for labels in truth.frames)
    names = (re.sub(r'^(\d{10})-', r'\1.', name) for name in names)
    stamps = [stamp for stamp in map(stamp_in_name, names) if stamp is not None]
    return stamps if len(stamps) == len(truth.frames) else []


def labels_by_name(truth: Truth, names: Sequence[str]) -> dict[str, Labels]:
    """Return the labels of those frames that have any: of the very name, or else a like one."""
    by_key = defaultdict(list)
    for labels in truth.frames:
        for key in name_keys(labels.name or ''):
            by_key[key].append(labels)

    found, every = {}, set(names)
    for name in names:
        alike = by_key.get(name_key(name), [])
        own = [one for one in alike if one.name == name]
        own = own or [one for one in alike if one.name not in every]
        if len(own) > 1:
            raise InputError(
                f'{truth.source} has several images for the frame {name!r} '
                f'({listing((one.name for one in own), 3)}); give one split, exported without '
                'augmented copies'
            )
        if own:
            found[name] = own[0]
    return found
