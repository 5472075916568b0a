"""What the GPU benchmarks need of the hardware: uploads, a stand-in network, and kernel timing."""

import collections
import statistics
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.peers import optional
from detpost_ros.core import BackendError
from detpost_ros.core.backends.cuda import device

_NETWORK_BYTES, _NETWORK_PASSES = 2**28, 16


class Device:
    """The current GPU. Exits if there is none."""

    def __init__(self) -> None:
        try:
            self._gpu = device.get_gpu(device.get_current_device_id())
        except BackendError as error:
            raise SystemExit(f'The gpu section needs a usable GPU: {error}') from error
        self._cupy = optional('cupy')
        self._network_memory: Any = None
        self.has_torch = bool(optional('torchvision') and optional('torch').cuda.is_available())

    def get_name(self) -> str:
        return self._cupy.cuda.runtime.getDeviceProperties(self._gpu.device_id)['name'].decode()

    def upload_to_cupy(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        return [self._gpu.from_host(array) for array in arrays]

    def upload_to_torch(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        return [optional('torch').from_numpy(array).cuda() for array in arrays]

    def start_network(self) -> None:
        """Enqueue about a millisecond of work on an H100, which also evicts the L2 cache."""
        self._network_memory = self._network_memory or self._gpu.allocate_buffer(_NETWORK_BYTES)
        for _ in range(_NETWORK_PASSES):
            self._gpu.zero_memory(self._network_memory.address, _NETWORK_BYTES, 0)

    def synchronize_stream(self) -> None:
        self._gpu.synchronize_stream(0)

    def time_kernels(self, build_call: Callable[[], Callable[[], object]]) -> dict[str, float]:
        """Return the median milliseconds of each kernel in one call, by name.

        The launches queue up behind the network, so the times include no waiting for the host.
        `build_call` must create its post-processor, so that the kernels' names are seen.
        """
        gpu, cuda = self._gpu, self._cupy.cuda
        load_kernel, launch_kernel = gpu.load_kernel, gpu.launch_kernel
        names: dict[int, str] = {}
        events: list[tuple[str, Any, Any]] = []

        def load_named_kernel(source: str, name: str) -> int:
            names[kernel := load_kernel(source, name)] = name
            return kernel

        def launch_timed_kernel(kernel: int, *arguments: Any) -> None:
            start, stop = cuda.Event(), cuda.Event()
            start.record()
            launch_kernel(kernel, *arguments)
            stop.record()
            events.append((names[kernel], start, stop))

        samples = collections.defaultdict(list)
        with mock.patch.multiple(
            gpu, load_kernel=load_named_kernel, launch_kernel=launch_timed_kernel
        ):
            call = build_call()
            call()
            for _ in range(25):
                events.clear()
                self.start_network()
                call()
                totals: dict[str, float] = collections.defaultdict(float)
                for name, start, stop in events:
                    totals[name] += cuda.get_elapsed_time(start, stop)
                for name, total in totals.items():
                    samples[name].append(total)
        return {name: statistics.median(times) for name, times in samples.items()}
