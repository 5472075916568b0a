"""From the options to a job for each sensor."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detpost_ros.core.settings.arguments import text_or_list
from detpost_ros.messages.detections import DETECTIONS_2D
from detpost_ros.messages.tensors import IMAGE

from ..bags.bag import absolute, namespace
from ..bags.namespaces import PLACEHOLDER, names_under, own_topic, owner
from ..bags.opening import topic_types
from ..bags.recording import Job
from ..bags.stretch import Stretch
from ..configs import Config, is_file_setting, load_config
from ..errors import InputError, listing
from .options import bag_paths

Changes = Sequence[tuple[str, str]]

_SETTINGS_FOR_TOPICS = (
    'cameras',
    'class_autoware_label',
    'class_names',
    'distance_bins',
    'image_size',
)


def config_of(args: argparse.Namespace, source: str, changes: Changes) -> Config:
    values = {name: _value(name, text) for name, text in changes}
    return load_config(source, values, args.name, args.camera)


def detector_jobs(args: argparse.Namespace, **more: Any) -> tuple[Config | None, list[Job]]:
    """Return the jobs for `--config`, or for `--detections` where a command has that."""
    detections = vars(args).get('detections')
    if detections:
        refuse_idle_settings(args.set, _SETTINGS_FOR_TOPICS)
        if args.topic:
            raise InputError('--topic chooses tensors, which --detections leaves unread')
    if args.set and args.config is None:
        raise InputError('--set needs a --config to change')
    config = None if args.config is None else config_of(args, args.config, args.set)
    cameras = cameras_of(args, config, detections)
    return config, jobs_of(args, config, cameras, detections, **more)


def cameras_of(
    args: argparse.Namespace, config: Config | None, detections: str | None
) -> tuple[str, ...]:
    """Return a config's cameras, or else those that have a topic for `detections`."""
    if config and (config.cameras or not detections):
        return tuple(config.cameras)
    found = []
    if detections and not args.name:
        types = topic_types(args.bags, salvage=args.salvage)
        topics = [topic for topic in types if types[topic] == DETECTIONS_2D]
        found = [] if detections in types else names_under(detections, topics)
    if args.camera and not found:
        return (args.camera,)
    return tuple(found) if len(found) > 1 or args.camera or PLACEHOLDER in str(detections) else ()


def jobs_of(
    args: argparse.Namespace,
    config: Config | None,
    cameras: tuple[str, ...],
    detections: str | None,
    **more: Any,
) -> list[Job]:
    if len({bag.resolve() for bag in bag_paths(args)}) < len(args.bags):
        raise InputError('a bag is given twice')
    stretch = Stretch(args.start, args.end)
    if args.end is not None and args.end <= (args.start or 0):
        raise InputError(f'{stretch} leaves no time')
    given = detections or (args.topic and absolute(args.topic))
    names = _names(args, cameras, given)
    types = topic_types(args.bags, salvage=args.salvage) if given and names[0] else {}
    topics = {*types, *(namespace(topic) for topic in types if types[topic] == IMAGE)}
    for topic in (detections if detections in types else None, args.camera_info):
        if len(names) > 1 and topic and PLACEHOLDER not in topic:
            raise InputError(
                f'{topic} is for one camera; choose that with --camera, or write {PLACEHOLDER} '
                'for its name'
            )

    shared = config.settings if config else None
    job = Job(shared, None, args.camera_info, args.skip_bad_frames, args.salvage, stretch, **more)
    job = replace(job, cameras=cameras, shared=shared, is_alone=len(names) == 1)
    own = {name: own_topic(given, name, topics) if given else None for name in names}
    return [
        replace(
            job,
            settings=config.cameras.get(name, shared) if config else None,
            name=name,
            topic=None if detections else own[name],
            detections=own[name] if detections else None,
        )
        for name in names
    ]


def refuse_idle_settings(changes: Changes, used: Collection[str]) -> None:
    for name in (name for name, _ in changes if set(name.split('.')[:2]).isdisjoint(used)):
        raise InputError(
            f'--set {name} changes nothing in detections that are already recorded; to decode '
            'the tensors again, give a config in place of their topic'
        )


def _names(args: argparse.Namespace, cameras: Sequence[str], topic: str | None) -> list[str]:
    """Return the sensors to read: the one that is named, or whose topic is, or else all."""
    chosen = args.camera or args.name or owner(topic or '', cameras)
    if not (cameras or args.camera):
        return [args.name]
    if chosen and chosen not in cameras:
        raise InputError(
            f'there is no camera {chosen!r}; the cameras are {listing(cameras)}'
            if cameras
            else f'the config has no cameras; for a DetectionPublisher, give --name {chosen}'
        )
    if (other := owner(topic or '', cameras)) not in (None, chosen):
        raise InputError(f"{topic} is {other}'s topic, and not {chosen}'s")
    return [chosen] if chosen else list(cameras)


def _value(name: str, text: str) -> Any:
    if is_file_setting(name) and text:
        return str(Path(text).expanduser().resolve())  # a tuned file may be written elsewhere
    return text_or_list(name, text)
