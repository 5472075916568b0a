"""The two layouts of `tensor_cloud`: writing a frame, and reading it into detections."""

from collections.abc import Iterator

from benchmarks import frames
from benchmarks.options import Options
from benchmarks.table import Row
from benchmarks.timing import race
from detpost_ros.core import Postprocessor
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import tensor_cloud
from detpost_ros.messages.memory import keep_freed_pages
from detpost_ros.messages.stream import TensorReader

PRESET = 'pointpillars_kitti'


def rows(options: Options) -> Iterator[Row]:
    for layout in ('grid', 'stacked'):
        what = f'`tensor_cloud`, `{PRESET}`, {layout}'
        if options.wants(what):
            yield from _measure(what, layout == 'stacked', options)


def _measure(what: str, stacked: bool, options: Options) -> Iterator[Row]:
    keep_freed_pages()  # as the nodes do
    post = Postprocessor.from_config(PRESET, backend='cpu')
    names, header = post.settings.tensor_names, Header(0, 0, 'lidar')
    given = [dict(zip(names, f)) for f in frames.load(PRESET, 'usual', 'float32', options).tensors]
    messages = [tensor_cloud(frame, header, stacked=stacked) for frame in given]
    reader = TensorReader(post.settings.tensor_shapes(), names[0])
    steps = {
        'writing': lambda n: tensor_cloud(given[n], header, stacked=stacked),
        'reading and the core': lambda n: post(
            reader.read(messages[n], 'sensor_msgs/msg/PointCloud2').tensors
        ),
    }
    for step, timing in race(steps, range(len(given)), options.seconds).items():
        yield Row(f'{what}, {step}', timing.median, timing.p99)
