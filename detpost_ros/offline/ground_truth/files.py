"""Which format a path holds, and which files belong to it."""

from pathlib import Path

from ..errors import InputError
from .coco import read_coco
from .kitti import read_kitti
from .labels import Truth
from .openpcdet import read_openpcdet
from .text_files import CLASS_LISTS, is_number, label_files, lines
from .yolo import data_files, images_of, read_yolo, roots_of

# Where a data set keeps its label files, the likeliest first.
_PLACES = ('label_2', 'training/label_2', 'labels', 'labels/*', '*/labels', 'obj_*_data')
_YAML = ('.yaml', '.yml')


def read_truth(path: Path, *, in_3d: bool) -> Truth:
    """Read COCO, KITTI, YOLO or OpenPCDet labels. KITTI has both kinds of box; `in_3d` chooses."""
    if path.suffix.lower() == '.txt' and path.is_file():
        raise InputError(f'{path}: give the folder of the labels, not one of its files')
    if not (path.is_dir() or path.suffix.lower() in _YAML):
        return read_coco(path)
    if not (folders := _label_folders(path)):
        raise InputError(
            f'{path} holds no labels: there are no .txt files in it, in `labels` or in `label_2`'
        )
    files = (file for folder in folders for file in label_files(folder).values())
    words = next((words for file in files for _, words in lines(file)), [])
    if folders[0].resolve().name == 'label_2' or _is_kitti(words):
        return read_kitti(path, folders[0], in_3d)
    is_openpcdet = _is_openpcdet(words) if words else in_3d
    return (read_openpcdet if is_openpcdet else read_yolo)(path, folders)


def truth_paths(path: Path) -> list[Path]:
    """Return the files and folders that `read_truth` may read for a path."""
    folders = _label_folders(path) if path.is_dir() or path.suffix.lower() in _YAML else []
    roots = [root for folder in folders for root in roots_of(folder)]
    beside = [
        root / name for root in roots for name in ('calib', 'calib.txt', 'image_2', *CLASS_LISTS)
    ]
    return [path, *folders, *map(images_of, folders), *data_files(roots), *beside]


def _label_folders(path: Path) -> list[Path]:
    root = path if path.is_dir() else path.parent
    if root.absolute().name == 'images' and not label_files(root):
        root = root.absolute().parent
    groups = [sorted(root.glob(place)) for place in _PLACES]
    groups += [[root], sorted(root.glob('*')) if root.absolute().name == 'labels' else []]
    return next(filter(None, (list(filter(label_files, group)) for group in groups)), [])


def _is_kitti(words: list[str]) -> bool:
    """A name and then numbers; a polygon can have as many fields, but not in pixels."""
    numbers = [float(word) for word in words[1:] if is_number(word)]
    if len(words) < 15:
        return False
    return not is_number(words[0]) or (len(words) <= 16 and max(numbers, default=0) > 3)


def _is_openpcdet(words: list[str]) -> bool:
    """A YOLO line never has seven numbers after its class, and starts with a whole number."""
    if len(words) < 7:
        return False
    return len(words) == 8 or not (all(map(is_number, words)) and float(words[0]).is_integer())
