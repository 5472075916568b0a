"""A folder of .npz dumps to a bag that the other commands, and the nodes, can read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detpost_ros.core import BoxFormat
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.messages.detections import DetectionWriter
from detpost_ros.messages.memory import keep_freed_pages

from ..bags.bag import BagWriter
from ..bags.info import BAG_INFO, FRAME_INFO, STRING, Info, label_details, write_info
from ..bags.sensor_messages import COMPRESSED_IMAGE, write_camera_info, write_image, write_scan
from ..errors import InputError, listing
from ..folders import IMAGE_SUFFIXES, files_by_name, image_size, stamp_in_name
from ..geometry.formats import FORMATS
from ..ground_truth import Labels, Truth
from ..ground_truth.names import labels_by_name
from ..ground_truth.resizing import fitted
from ..progress import progress
from .dumps import Dump, Dumps, open_arrays

TRUTH_TOPIC = '/truth'
_FIRST_STAMP = 10**9  # ROS takes a stamp of 0 for none
_TRUTH_KEYS = (
    'classes',
    'neighbours',
    'optional',
    'category_ids',
    'counts_from_zero',
    'has_every_class',
)
_SCAN_SUFFIXES = ('.bin', '.npy', '.npz')


@dataclass(frozen=True)
class Extras:
    """What goes into the bag beside the tensors, matched with the dumps by name."""

    box_format: BoxFormat  # of the labels, from files or from the dumps
    truth: Truth | None = None
    images: Path | None = None
    scans: Path | None = None
    image_size: tuple[int, int] | None = None
    resize: str | None = None  # how the labelled images were made from the detector's


def pack(
    dumps: Dumps, extras: Extras, output: BagWriter, camera: str, *, frame_id: str, rate: float
) -> None:
    """Write a frame for each dump, stamped by its name if that is a stamp, or else at `rate`.

    Topics go under the name of a `camera`, if there is one.
    """
    keep_freed_pages()
    images = _files_for(dumps, extras.images, IMAGE_SUFFIXES)
    scans = _files_for(dumps, extras.scans, _SCAN_SUFFIXES)
    labels = labels_by_name(extras.truth, list(dumps.files)) if extras.truth else {}
    if extras.truth and not labels:
        names = [frame.name or '' for frame in extras.truth.frames]
        _require_shared_name(dumps, names, extras.truth.source)
    own_format = dumps.box_format()
    own_format = extras.box_format if own_format is None else own_format
    stamps = [stamp for name in dumps.files if (stamp := stamp_in_name(name)) is not None]
    if len(stamps) < len(dumps.files):
        stamps = [_FIRST_STAMP + round(index * 1e9 / rate) for index in range(len(dumps.files))]
    # A playing bag must deliver the camera_info before the tensors that it is for.
    delay = min([10**7, *np.diff(stamps).tolist()]) // 2

    folder, scope = f'/{camera}' * bool(camera), {'camera': camera} if camera else {}
    info = _bag_info(dumps, extras, folder + TRUTH_TOPIC) | scope
    output.write(BAG_INFO, STRING, stamps[0], write_info(info), latched=True)
    for name, stamp in progress(zip(dumps.files, stamps), 'packing', len(stamps)):
        dump, header = dumps.load(name, own_format), Header.at(stamp, frame_id)
        if extras.truth:
            dump.labels = labels.get(name)
        if name in scans:
            dump.points = _read_scan(scans[name])
        try:
            if size := _image_size(dump, images.get(name), extras):
                output.write(
                    f'{folder}/camera_info', CAMERA_INFO, stamp, write_camera_info(header, size)
                )
            if name in images:
                output.write(
                    f'{folder}/image/compressed',
                    COMPRESSED_IMAGE,
                    stamp,
                    write_image(header, images[name]),
                )
            if dump.points is not None:
                output.write(
                    f'{folder}/points', POINT_CLOUD, stamp, write_scan(header, dump.points)
                )
            info = {'stamp': stamp, 'name': name, **scope}
            if dump.labels:
                own = fitted(dump.labels, size, extras.resize)
                info['labels'] = label_details(own)
                _write_labels(output, folder + TRUTH_TOPIC, header, own)
            output.write(FRAME_INFO, STRING, stamp, write_info(info))
            # Stacked, every tensor keeps its own shape, whatever the order of its axes.
            cloud = tensor_cloud(dump.tensors, header, stacked=True)
        except ValueError as error:
            raise InputError(f'{dumps.files[name]}: {error}') from None
        output.write(f'{folder}/tensors', POINT_CLOUD, stamp + delay, cloud)


def _bag_info(dumps: Dumps, extras: Extras, topic: str) -> Info:
    quantisation = {name: values._asdict() for name, values in dumps.quantisations.items()}
    truth = extras.truth or Truth('', extras.box_format, [], [], counts_from_zero=True)
    described = {key: getattr(truth, key) for key in _TRUTH_KEYS}
    return {
        'quantisation': quantisation,
        'box_formats': {topic: extras.box_format.name},
        'truth': {'topic': topic, **described},
    }


def _write_labels(output: BagWriter, topic: str, header: Header, labels: Labels) -> None:
    count, boxes = len(labels.classes), FORMATS[labels.box_format].to_core(labels.boxes)
    writer = DetectionWriter(labels.classes, labels.box_format)
    array = writer.write(header, boxes, np.ones(count), np.arange(count))
    output.write(topic, writer.message_type, header.stamp, array)


def _image_size(dump: Dump, image: Path | None, extras: Extras) -> tuple[int, int] | None:
    labels = dump.labels
    sizes = {
        'image_hw': dump.image_size,
        '--image-size': extras.image_size,
        'its image': image_size(image) if image else None,
    }
    given = {source: size for source, size in sizes.items() if size}
    if len(set(given.values())) > 1:
        claims = listing(f'{size} by {source}' for source, size in given.items())
        raise ValueError(f"the image's (height, width) is {claims}")
    labelled = labels.image_size if labels and not labels.box_format.is_3d else None
    return next(iter(given.values()), labelled)


def _files_for(dumps: Dumps, folder: Path | None, suffixes: tuple[str, ...]) -> dict[str, Path]:
    if folder is None:
        return {}
    files = files_by_name(folder, suffixes)
    _require_shared_name(dumps, list(files), f'{folder}/*{", *".join(suffixes)}')
    return files


def _require_shared_name(dumps: Dumps, names: list[str], source: str) -> None:
    if dumps.files.keys().isdisjoint(names):
        raise InputError(
            f'no dump ({listing(dumps.files, 3)}) is named like any in {source} '
            f'({listing(names, 3)})'
        )


def _read_scan(path: Path) -> np.ndarray:
    if path.suffix.lower() == '.npz':
        with open_arrays(path) as arrays:
            if 'points' not in arrays:
                raise ValueError(f"there is no array 'points', only {listing(arrays)}")
            return np.asarray(arrays['points'])
    try:
        if path.suffix.lower() == '.npy':
            return np.asarray(np.load(path))
        # nuScenes names its scans *.pcd.bin, and gives each point a ring as a fifth value.
        return np.fromfile(path, '<f4').reshape(-1, 5 if path.stem.endswith('.pcd') else 4)
    except (ValueError, EOFError) as error:
        raise InputError(f'{path}: {error}') from None
