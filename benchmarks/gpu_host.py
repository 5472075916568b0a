"""The host's work for a frame of device tensors, without a GPU.

The real CuPy runs over the tests' mock driver, whose launches are made free. Each remaining call
to it costs about a microsecond of Python. Run this section in a process of its own.
"""

from collections.abc import Iterator

from benchmarks import frames
from benchmarks.core import Case
from benchmarks.options import Options
from benchmarks.table import Row, under
from benchmarks.timing import race
from detpost_ros.core import Postprocessor
from test.cuda import mock_driver, places

MAX_DRIVER_CALLS = 7


def rows(options: Options) -> Iterator[Row]:
    mock_driver.install()
    for preset in ('pointpillars_kitti', 'yolov8', 'centerpoint_nuscenes'):
        if not options.wants(name := Case(preset).name(options)):
            continue
        post = Postprocessor.from_config(preset)
        with places.gpu() as gpu:
            frame = [*map(gpu.put, frames.load(preset, 'real', 'float32', options).tensors[0])]
        mock_driver.runs_kernels = True
        post(frame)
        mock_driver.runs_kernels = False
        mock_driver.calls.clear()
        post(frame)
        goals = [under(MAX_DRIVER_CALLS, 'calls')]
        yield Row(f'{name}: driver calls', len(mock_driver.calls), goals=goals, unit='calls')
        timing = race({'ours': post}, [frame], options.seconds)['ours']
        yield Row(f'{name}: host time', timing.median, timing.p99)
