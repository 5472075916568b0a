"""Check the CUDA back end on this machine's GPU, and print a page to paste into a report.

It needs CuPy, Numba, PyYAML and pytest, but neither ROS nor a network: `make gpu-check`.
"""

import argparse
import contextlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from importlib import metadata, util

from detpost_ros.core import BackendError
from detpost_ros.core.backends.cuda import device

PYTEST = [sys.executable, '-m', 'pytest', '-q', '--tb=short', '-p', 'no:cacheprovider']
SANITIZERS = ('memcheck', 'racecheck', 'synccheck')
# Batches of random plans reach every kernel of a frame; the others add the operators' paths.
SANITIZED_TESTS = 'gpu and (random_batches or strided_boxes or iou_matrix)'
_MAX_TEST_PROCESSES = 6


def run_step(title: str, command: list[str], timeout: float) -> bool:
    """Run `command` with its output on ours, and return whether it passed within `timeout` s."""
    print(f'\n## {title}\n', flush=True)
    start = time.monotonic()
    process = subprocess.Popen(command, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        status = process.wait(max(timeout, 0))
        verdict = f'FAILED with status {status}' if status else 'passed'
    except subprocess.TimeoutExpired:
        verdict = 'INCOMPLETE: it reached its share of --minutes'
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # also the workers that it has started
        process.wait()
    print(f'\n{title}: {verdict}, after {time.monotonic() - start:.0f} s', flush=True)
    return verdict == 'passed'


def describe_machine() -> list[str]:
    """Return the GPU and the versions as a Markdown list, or raise `BackendError`."""
    device_id = device.get_current_device_id()
    import cupy

    runtime = cupy.cuda.runtime
    properties = runtime.getDeviceProperties(device_id)
    libraries = [f'{name} {metadata.version(name)}' for name in ('numpy', 'numba')]
    return [
        f'- GPU: {properties["name"].decode()}, sm_{properties["major"]}{properties["minor"]}',
        f'- CUDA: driver {runtime.driverGetVersion()}, NVRTC {cupy.cuda.nvrtc.getVersion()}',
        f'- Python {platform.python_version()} on {platform.machine()}',
        f'- CuPy {cupy.__version__}, {", ".join(libraries)}',
    ]


def list_steps() -> list[tuple[str, list[str], int]]:
    """Return each step's title, command, and weight in the division of the time."""
    tests = [*PYTEST, 'test/cuda', 'test/core', '-k', 'gpu']
    if util.find_spec('rclpy') and util.find_spec('vision_msgs'):
        tests.append('test/nodes/test_batches.py')
    if util.find_spec('xdist'):
        tests += ['-p', 'xdist', '-n', 'auto', '--maxprocesses', str(_MAX_TEST_PROCESSES)]
    steps = [('Tests', tests, 6)]
    if sanitizer := shutil.which('compute-sanitizer'):
        tests = [*PYTEST, 'test/cuda/test_against_cpu.py', '-k', SANITIZED_TESTS]
        for tool in SANITIZERS:
            command = [sanitizer, '--tool', tool, '--error-exitcode', '1', *tests]
            steps.append((f'compute-sanitizer, {tool}', command, 1))
    else:
        print('- compute-sanitizer is not installed', flush=True)
    return [*steps, ('Benchmark', [sys.executable, '-m', 'benchmarks', 'gpu', '--held-out'], 4)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--minutes', type=float, default=7.9, help='the time limit for all steps')
    deadline = time.monotonic() + 60 * parser.parse_args().minutes
    try:
        print('# detpost_ros on a GPU\n', *describe_machine(), sep='\n', flush=True)
    except BackendError as error:
        print(f'Nothing was checked: {error}', file=sys.stderr)
        return 1
    os.environ['PYTHONUNBUFFERED'] = '1'
    steps, failed_titles = list_steps(), []
    for index, (title, command, weight) in enumerate(steps):
        share = weight / sum(step[2] for step in steps[index:])
        if not run_step(title, command, share * (deadline - time.monotonic())):
            failed_titles.append(title)
    print(f'\nNot passed: {"; ".join(failed_titles)}' if failed_titles else '\nAll steps passed.')
    return int(bool(failed_titles))


if __name__ == '__main__':
    sys.exit(main())
