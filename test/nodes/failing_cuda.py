"""A lidar node whose 'GPU' is the CPU back end, until it fails on a frame that starts with 42."""

import sys

from detpost_ros.core import BackendError
from detpost_ros.core.backends import cpu, cuda, selection
from detpost_ros.nodes.lidar import main

POISON = 42


class FailingPipeline(cpu.CpuPipeline):
    def __call__(self, tensors, rules):
        if tensors[-1].flat[0] == POISON:
            raise BackendError('the GPU fell off the bus')
        return super().__call__(tensors, rules)


class FailingCuda(cpu.CpuBackend):
    name = 'cuda'

    def move_tensors(self, tensors):
        return tensors

    def prepare(self, plan, tensors):
        return FailingPipeline(plan)


if __name__ == '__main__':
    cuda.device.get_current_device_id = lambda: 0
    selection.get_cuda_backend = lambda _: FailingCuda()
    sys.exit(main())
