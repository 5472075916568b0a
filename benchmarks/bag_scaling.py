"""How the bag commands' time grows with the frames, and with the objects in a frame."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.bag_timing import in_process, milliseconds
from benchmarks.options import Options
from benchmarks.table import Row, under

CLASSES = ['Car', 'Pedestrian', 'Cyclist']
SIZES = np.array([(4, 1.8, 1.5), (0.8, 0.6, 1.7), (1.8, 0.6, 1.7)])
# (frames, objects in a frame), and then ten times one of them on the same stretch of road.
STEPS = {'frames': ((300, 20), (3000, 20)), 'objects': ((60, 100), (60, 1000))}
# A camera at the lidar's place, looking along its +x.
CALIBRATION = (
    'P2: 600 0 620 0 0 600 180 0 0 0 1 0\n'
    'R0_rect: 1 0 0 0 1 0 0 0 1\n'
    'Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n'
)
CONFIG = (
    f'{{preset: pointpillars_tao, class_names: {CLASSES}, backend: cpu, score_threshold: 0.1, '
    'nms_top_k: -1, keep_top_k: -1}'
)


def rows(options: Options) -> Iterator[Row]:
    for grown, sizes in STEPS.items():
        about = ' against '.join(
            f'{frames:,} frames of {objects:,}' for frames, objects in sizes[::-1]
        )
        titles = {name: f'{name}, ten times the {grown}: {about}' for name in _commands(Path())}
        if not any(map(options.wants, titles.values())):
            continue
        with tempfile.TemporaryDirectory(prefix='detpost-bench-') as folder:
            small, large = (
                _commands(_data_set(Path(folder, str(size)), *size, options.seed)) for size in sizes
            )
            for name, what in titles.items():
                if options.wants(what):
                    taken = milliseconds(
                        {'small': in_process(small[name]), 'large': in_process(large[name])}
                    )
                    yield Row(
                        what,
                        taken['large'] / taken['small'],
                        goals=[under(15, 'times')],
                        unit='times',
                    )


def _commands(folder: Path) -> dict[str, list[str]]:
    bag, config = [f'{folder}/bag', '--force'], f'{folder}/config.yaml'
    scored = [*bag, '--config', config, '--truth', f'{folder}/kitti']
    sides = ['--old', config, '--new', config, '--set-new', 'score_threshold=0.4']
    return {
        'evaluate with a report': ['evaluate', *scored, '--report', f'{folder}/report.html'],
        "evaluate by KITTI's protocol": ['evaluate', *scored, '--protocol', 'kitti'],
        'tune': ['tune', *scored, '-o', f'{folder}/tuned.yaml'],
        'compare': ['compare', *bag, *sides],
        'extract': ['extract', *bag, '--config', config, '--frames', '9999', '-o', f'{folder}/set'],
    }


def _data_set(folder: Path, frames: int, objects: int, seed: int) -> Path:
    """Simulate KITTI labels, and pack a detector that sees each twice, among false alarms."""
    random = np.random.default_rng(seed)
    for name in ('dumps', 'kitti/label_2'):
        (folder / name).mkdir(parents=True)
    (folder / 'kitti/calib.txt').write_text(CALIBRATION)
    (folder / 'config.yaml').write_text(CONFIG)
    for frame in range(frames):
        classes = random.integers(0, len(CLASSES), 2 * objects)
        places = random.uniform([5, -80, -1, -3], [165, 80, -1, 3], (2 * objects, 4))
        boxes = np.column_stack([places[:, :3], SIZES[classes], places[:, 3]])
        lines = map(_kitti_line, classes[:objects], boxes)
        (folder / f'kitti/label_2/{frame}.txt').write_text(''.join(lines))

        seen = np.r_[:objects, : 2 * objects]
        scores = random.uniform(0.1, 0.6, len(seen)) + 0.35 * (seen < objects)
        found = np.column_stack([boxes[seen], classes[seen], scores])
        found[:, :2] += random.normal(0, 0.08, (len(seen), 2))
        np.savez(
            folder / f'dumps/{frame}.npz',
            output_boxes=found[None],
            num_boxes=[len(seen)],
            points=boxes[:20, :4],
        )
    in_process(['pack', f'{folder}/dumps', '-o', f'{folder}/bag'])()
    return folder


def _kitti_line(label: int, box: np.ndarray) -> str:
    x, y, z, length, width, height, yaw = box
    u, v, half = 620 - 600 * y / x, 180 - 600 * z / x, 300 * height / x
    rectangle, place = (u - half, v - half, u + half, v + half), (-y, height / 2 - z, x)
    numbers = (*rectangle, height, width, length, *place, -yaw - np.pi / 2)
    return f'{CLASSES[label]} 0 0 0 {" ".join(f"{value:.2f}" for value in numbers)}\n'
