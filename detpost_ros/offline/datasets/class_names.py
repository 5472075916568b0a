"""Which classes the labels have, where they are given as numbers or not listed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..bags.recording import Recording
from ..errors import InputError, listing
from ..ground_truth import Labels, Truth
from .detector import names_of_numbers, topic_format


def topic_truth(recordings: Sequence[Recording], topic: str) -> Truth:
    """Gather a topic's labels, with what `pack` or a label_info says about their classes."""
    box_format = topic_format(recordings, [topic], 'there is no topic')
    frames, listed, packed = [], [], []
    for recording in recordings:
        names = recording.arrays[topic].class_names if topic in recording.arrays else None
        numbers = names_of_numbers(names or [], ())
        frames += [renamed(labels, numbers) for labels in recording.truth]
        listed += names or []
        if (info := recording.info.get('truth', {})).get('topic') == topic:
            packed.append(info)
            listed += info['classes']
    truth = Truth.of_frames(topic, box_format, frames, listed)
    truth.counts_from_zero = all(info.get('counts_from_zero', True) for info in packed)
    truth.has_every_class = any(info.get('has_every_class') for info in packed)
    truth.is_autowares = any(one.arrays[topic].is_autowares for one in recordings if one.truth)
    for info in packed:
        truth.optional += info['optional']
        truth.neighbours |= info['neighbours']
        truth.category_ids |= info['category_ids']
    return truth


def named_classes(
    truth: Truth,
    detector: Sequence[str] | None,
    mapped: Collection[str],
    stated: Sequence[str] | None,
) -> Truth:
    """Read numbers as indices into the detector's classes, unless the user has `mapped` them.

    Classes that the user `stated` replace those that are listed without a label.
    """
    names = names_of_numbers(detector or [], mapped)
    used = [f'{name} is {names[name]}' for name in truth.classes if name in names]
    if used and not (truth.counts_from_zero or '0' in truth.classes):
        numbers = [name for name in truth.classes if name.isdecimal()]
        raise InputError(
            f'the classes of {truth.source} are numbers ({listing(numbers)}), which may count from '
            '0 or from 1; name each with --class-map NUMBER=CLASS'
        )
    listed = [names.get(name, name) for name in truth.classes]
    if truth.has_every_class and not any(name in mapped for name in truth.classes):
        listed += detector or []
    frames = [renamed(labels, names) for labels in truth.frames] if used else truth.frames
    note = f"Numbers in {truth.source} are read as the detector's classes: {listing(used, 3)}."
    return replace(
        truth,
        frames=frames,
        classes=Truth.of_frames('', truth.box_format, frames, stated or listed).classes,
        category_ids={names.get(name, name): key for name, key in truth.category_ids.items()},
        notes=truth.notes + [note] * bool(used),
    )


def renamed(labels: Labels, names: dict[str, str]) -> Labels:
    return replace(labels, classes=[names.get(n, n) for n in labels.classes]) if names else labels
