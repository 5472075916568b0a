"""The CUDA back end: kernels in CUDA C++, compiled by NVRTC and launched through CuPy."""

import itertools
from collections.abc import Sequence

from detpost_ros.core.errors import TensorError
from detpost_ros.core.limits import MAX_CAMERAS, MAX_TENSOR_BYTES
from detpost_ros.core.plan import Plan, Survivors

from ..protocol import Task
from ..tensors import Array, DeviceTensor
from . import device
from .layout import make_alignment_error
from .memory import upload_tensor
from .pipeline import CudaPipeline, run_pass
from .records import BATCH_ADDRESSES


class CudaBackend:
    """Raises `BackendError`, with the reason, where CuPy or a GPU is not usable."""

    name = 'cuda'

    def __init__(self, device_id: int) -> None:
        self.gpu = device.get_gpu(device_id)

    def move_tensors(self, tensors: Sequence[Array]) -> list[DeviceTensor]:
        """Upload the NumPy arrays among `tensors`, and check that kernels can read the others."""
        moved: list[DeviceTensor] = []
        for tensor in tensors:
            if type(tensor) is not DeviceTensor:
                if tensor.nbytes > MAX_TENSOR_BYTES:
                    raise TensorError(
                        f'tensor {len(moved)} {list(tensor.shape)} is over the limit of '
                        f'{MAX_TENSOR_BYTES} bytes'
                    )
                with self.gpu:
                    tensor = upload_tensor(self.gpu, tensor)
            elif tensor.device_id != self.gpu.device_id:
                raise TensorError(
                    f'tensor {len(moved)} is on GPU {tensor.device_id}, but the frame is processed '
                    f'on GPU {self.gpu.device_id}'
                )
            elif tensor.address % tensor.dtype.itemsize:
                raise make_alignment_error(len(moved))
            moved.append(tensor)
        return moved

    def prepare(self, plan: Plan, tensors: Sequence[DeviceTensor]) -> CudaPipeline:
        return CudaPipeline(self.gpu, plan, tensors)

    def run_batch(self, tasks: Sequence[Task]) -> list[Survivors]:
        results = []
        for _, group in itertools.groupby(tasks, lambda task: task[0].launch_key):
            alike = list(group)
            pass_size = min(BATCH_ADDRESSES // (1 + len(alike[0][1])), MAX_CAMERAS)
            for start in range(0, len(alike), pass_size):
                results += run_pass(self.gpu, alike[start : start + pass_size])
        return results
