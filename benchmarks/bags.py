"""The bag commands, on simulated bags in a temporary folder that takes 5 GB for a moment."""

import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import bag_scaling
from benchmarks.bag_timing import ROUNDS, in_process, milliseconds, read_bag
from benchmarks.options import Options, remark
from benchmarks.table import Goal, Row, faster, near_floor, under
from detpost_ros.core import BoxFormat, Detections, Postprocessor
from detpost_ros.core.candidates import repack, unpack
from detpost_ros.demo.drive import PRESETS, Drive, messages
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD, tensor_cloud
from detpost_ros.offline.bags.bag import write_bag
from detpost_ros.offline.geometry.geometry import sizes_to_corners
from detpost_ros.offline.ground_truth import Labels, Truth
from detpost_ros.offline.metrics.classes import pair_classes
from detpost_ros.offline.metrics.figures import figures
from detpost_ros.offline.metrics.protocol import Protocol
from detpost_ros.offline.metrics.scorer import Scorer

BAG_BYTES = {'lidar': 5 * 10**9, 'camera': 2 * 10**9}
DISTINCT_FRAMES = 40
HOUR_FRAMES, HOUR_LABELLED = 36_000, 1000  # at 10 Hz
# A real KITTI frame has about 700. They rise and fall with the traffic, within these bounds.
USUAL_CANDIDATES, CANDIDATE_BOUNDS = 700, (200, 3000)
UPRIGHT = BoxFormat.UPRIGHT_2D
AP_FRAMES, AP_CLASSES, AP_LABELS, AP_DETECTIONS = 5000, 80, 7, 100  # the size of COCO's val2017


def rows(options: Options) -> Iterator[Row]:
    for sensor in PRESETS:
        yield from _command_rows(sensor, options)
    yield from _hour_rows(options)
    what = f'matching and COCO AP, {AP_FRAMES:,} frames of {AP_DETECTIONS} detections'
    if options.wants(what):
        yield _ap_row(what, options.seed)
    yield from bag_scaling.rows(options)


def _command_rows(sensor: str, options: Options) -> Iterator[Row]:
    size = BAG_BYTES[sensor]
    about = f'{PRESETS[sensor]}, {size / 1e9:g} GB bag'
    titles = {name: f'{name}, {about}, a frame' for name in ('replay', 'evaluate', 'tune')}
    memory = {name: f'{name}, {about}, peak memory' for name in titles if sensor == 'lidar'}
    if not any(map(options.wants, [*titles.values(), *memory.values()])):
        return
    if shutil.disk_usage(tempfile.gettempdir()).free < 1.2 * size:
        remark(f'bags: no room for a {about} in {tempfile.gettempdir()}')
        return

    with tempfile.TemporaryDirectory(prefix='detpost-bench-') as folder:
        bag = Path(folder, 'bag')
        frames = _record(bag, sensor, size, options.seed)
        common = [str(bag), '--config', PRESETS[sensor], '--set', 'backend=cpu', '--force']
        truth = ['--truth', f'/{sensor}/truth']
        commands = {
            'replay': ['replay', *common, '-o', f'{folder}/out'],
            'evaluate': ['evaluate', *common, *truth],
            'tune': ['tune', *common, *truth, '-o', f'{folder}/tuned.yaml'],
        }
        if any(map(options.wants, titles.values())):
            runs = {name: in_process(words) for name, words in commands.items()}
            totals = milliseconds({'read': lambda: read_bag(bag), **runs})
            each = {name: total / frames for name, total in totals.items()}
            goals = {
                'replay': [near_floor(1.5, each['read'], 0.1)],
                'evaluate': [],
                'tune': [Goal('≤ 3 evaluations', 3 * each['evaluate'])],
            }
            for name, what in titles.items():
                yield Row(what, each[name], floor=each['read'], goals=goals[name])
        for name, what in memory.items():
            if options.wants(what):
                yield Row(what, _run(commands[name])[1], goals=[under(500, 'MB')], unit='MB')


def _record(path: Path, sensor: str, size: int, seed: int) -> int:
    """Write the demo's street, over and over, without its scans and images."""
    drive = Drive(seed)
    sightings = [drive.frame(5 * index)[sensor] for index in range(DISTINCT_FRAMES)]
    frames = written = 0
    with write_bag(path) as bag:
        while written < size:
            stamp, sighting = (10 + frames) * 10**8, sightings[frames % DISTINCT_FRAMES]
            for message in messages(sensor, sighting, stamp):
                if not message.topic.endswith(('/points', '/image')):
                    bag.write(message.topic, message.type, stamp, message.data)
                    written += len(message.data)
            frames += 1
    return frames


def _hour_rows(options: Options) -> Iterator[Row]:
    """Time whole processes, start-up included, on an hour of full-size frames as candidates."""
    about, preset = 'an hour of pointpillars_kitti as candidates', PRESETS['lidar']
    tuning = f'tune, {about}, {HOUR_LABELLED:,} frames labelled'
    titles = f'{about}, size', f'replay, {about}', tuning, f'{tuning}, peak memory'
    if not any(map(options.wants, titles)):
        return
    with tempfile.TemporaryDirectory(prefix='detpost-bench-') as folder:
        bag = Path(folder, 'bag.mcap')
        counts = _record_hour(bag, options.seed)
        remark(f'bags: {counts.min()} to {counts.max()} candidates, {counts.mean():.0f} on average')
        common = [str(bag), '--config', preset, '--set', 'backend=cpu', '--force']
        replay = ['replay', *common, '-o', f'{folder}/out']
        tune = ['tune', *common, '--truth', '/lidar/truth', '-o', f'{folder}/tuned.yaml']
        for words in replay, tune:  # which compiles
            _run([*words, '--end', '60'])
        replayed, tuned = (
            np.median([_run(words) for _ in range(ROUNDS)], 0) for words in (replay, tune)
        )
        figures = [(bag.stat().st_size / 1e9, 2, 'GB'), (replayed[0], 20, 's'), (tuned[0], 20, 's')]
        for what, (ours, limit, unit) in zip(titles, [*figures, (tuned[1], 1000, 'MB')]):
            yield Row(what, ours, goals=[under(limit, unit)], unit=unit)


def _record_hour(path: Path, seed: int) -> np.ndarray:
    """Write the demo's street with more or less clutter; return each frame's candidates' number."""
    random, drive = np.random.default_rng(seed), Drive(seed)
    post, scenes = Postprocessor.from_config(PRESETS['lidar'], backend='cpu'), []
    for index in range(DISTINCT_FRAMES):
        sighting = drive.frame(5 * index)['lidar']
        objects = unpack(post.candidates(sighting.tensors))
        cluttered = unpack(post.candidates(_cluttered(sighting.tensors, random)))
        known = set(map(tuple, objects.pairs.tolist()))
        is_clutter = np.array([tuple(pair) not in known for pair in cluttered.pairs.tolist()])
        scenes.append((sighting._replace(tensors={'none': np.zeros(1)}), cluttered, is_clutter))

    # Traffic changes over tens of seconds, and each frame differs a little from the last.
    traffic = np.interp(np.arange(HOUR_FRAMES) / 200, np.arange(200), random.normal(0, 0.6, 200))
    wanted = np.exp(traffic + random.normal(0, 0.1, HOUR_FRAMES))
    wanted = np.clip(wanted * USUAL_CANDIDATES / wanted.mean(), *CANDIDATE_BOUNDS)
    counts = []
    with write_bag(path) as bag:
        for index, count in enumerate(wanted):
            sighting, every, is_clutter = scenes[index % DISTINCT_FRAMES]
            stamp, room = (10 + index) * 10**8, count + every.header.sample - np.sum(~is_clutter)
            kept = ~is_clutter | (np.cumsum(is_clutter) <= room)
            counts.append(int(kept.sum()) - every.header.sample)
            own = every._replace(
                header=every.header._replace(pairs=counts[-1]),
                pairs=every.pairs[kept],
                rows=every.rows[kept],
            )
            cloud = tensor_cloud(repack(own, None), Header.at(stamp, 'lidar'), stacked=True)
            bag.write('/lidar/candidates', POINT_CLOUD, stamp, cloud)
            if index % (HOUR_FRAMES // HOUR_LABELLED) == 0:
                (truth,) = (m for m in messages('lidar', sighting, stamp) if 'truth' in m.topic)
                bag.write(truth.topic, truth.type, stamp, truth.data)
    return np.array(counts)


def _cluttered(
    tensors: dict[str, np.ndarray], random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Let patches of anchors fire faintly, as they do on bushes and walls."""
    logits = tensors['cls_preds'].copy()
    _, rows, columns, _ = logits.shape
    for _ in range(CANDIDATE_BOUNDS[1] // 10):
        row, column, size = random.integers([rows - 4, columns - 4, 3])
        patch = logits[0, row : row + 4, column : column + 4, 7 * size]  # a size's own class
        np.maximum(patch, random.normal(-2.6, 0.35, patch.shape), out=patch)
    return tensors | {'cls_preds': logits}


def _run(words: list[str]) -> tuple[float, float]:
    """Run a command in a process of its own, and return its seconds and its peak megabytes."""
    # The kernel's own high-water mark: a child's ru_maxrss starts at its parent's.
    program = (
        'import sys; from detpost_ros.cli import main; assert not main(sys.argv[1:]); '
        "print(open('/proc/self/status').read())"
    )
    command = [sys.executable, '-c', program, *words]
    root, start = Path(__file__).parents[1], time.perf_counter()
    status = subprocess.check_output(command, cwd=root, text=True)
    return time.perf_counter() - start, int(status.partition('VmHWM:')[2].split()[0]) * 1024 / 1e6


def _ap_row(what: str, seed: int) -> Row:
    labels, found = _coco_like(np.random.default_rng(seed))
    names = [str(index) for index in range(AP_CLASSES)]
    results = []

    def ours() -> None:
        scorer = Scorer(
            labels, pair_classes(names, Truth('', UPRIGHT, labels, names), {}), Protocol(UPRIGHT)
        )
        results.append(figures(scorer, scorer.match(found))['ap'])

    taken = milliseconds({'ours': ours})['ours']
    try:
        peer, ap = _pycocotools(labels, found)
    except ImportError:
        remark('bags: pycocotools is not installed')
        return Row(what, taken)
    if abs(ap - results[-1]) > 1e-6:
        raise RuntimeError(f'AP is {results[-1]}, and {ap} by pycocotools')
    return Row(what, taken, peers={'pycocotools': peer}, goals=[faster(10, peer, 'pycocotools')])


def _coco_like(random: np.random.Generator) -> tuple[list[Labels], list[Detections]]:
    """Simulate frames in which a third of the detections are near a label."""
    shares = 1 / np.arange(1, AP_CLASSES + 1)
    labels, found = [], []
    for _ in range(AP_FRAMES):
        classes = random.choice(AP_CLASSES, AP_DETECTIONS, p=shares / shares.sum())
        boxes = random.uniform([0, 0, 8, 8], [500, 400, 160, 160], (AP_DETECTIONS, 4))
        crowds = random.random(AP_LABELS) < 0.01
        labels.append(
            Labels(
                list(map(str, classes[:AP_LABELS])),
                boxes[:AP_LABELS].copy(),
                UPRIGHT,
                crowds=crowds,
            )
        )
        copied = np.arange(AP_DETECTIONS // 3) % AP_LABELS
        classes[: len(copied)] = classes[copied]
        boxes[: len(copied)] = boxes[copied] + random.uniform(-6, 6, (len(copied), 4))
        scores = np.sort(random.random(AP_DETECTIONS, np.float32))[::-1]
        found.append(Detections(sizes_to_corners(boxes).astype(np.float32), scores, classes))
    return labels, found


def _pycocotools(labels: list[Labels], found: list[Detections]) -> tuple[float, float]:
    """Return the milliseconds for evaluate and accumulate, with the data loaded, and the AP."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    annotations: list[dict] = []
    results = []
    for image, (frame, detections) in enumerate(zip(labels, found)):
        assert frame.crowds is not None
        for name, box, crowd in zip(frame.classes, frame.boxes.tolist(), frame.crowds.tolist()):
            annotations.append(
                {'id': len(annotations) + 1, 'image_id': image, 'category_id': int(name)}
                | {'bbox': box, 'area': box[2] * box[3], 'iscrowd': int(crowd)}
            )
        columns = detections.boxes, detections.scores, detections.labels
        for (x1, y1, x2, y2), score, label in zip(*(column.tolist() for column in columns)):
            box = [x1, y1, x2 - x1, y2 - y1]
            results.append({'image_id': image, 'category_id': label, 'bbox': box, 'score': score})
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            'images': [{'id': image} for image in range(len(labels))],
            'categories': [{'id': index} for index in range(AP_CLASSES)],
            'annotations': annotations,
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(results), 'bbox')
        start = time.perf_counter()
        evaluation.evaluate()
        evaluation.accumulate()
        taken = 1e3 * (time.perf_counter() - start)
        evaluation.summarize()
    return taken, float(evaluation.stats[0])
