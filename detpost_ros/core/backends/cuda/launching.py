"""Running the jobs of a batch with one launch of each kernel. A single frame is a batch of one."""

from collections.abc import Iterable, Sequence

from ..tensors import DeviceTensor
from .device import Gpu
from .job import PENDING_COUNT, ROW_COUNT, Job
from .workspace import FIRST_WINDOW_STAGE, Launch

Frame = Sequence[DeviceTensor]


def run_jobs(gpu: Gpu, jobs: Sequence[Job], frames: Sequence[Frame]) -> None:
    """Run each job on its frame until its result is in host memory. Call it inside `with gpu:`."""
    run_kernels(gpu, jobs, frames)
    for job, frame in zip(jobs, frames):
        if job.report[ROW_COUNT] > job.row_capacity:
            job.grow_results()
            run_kernels(gpu, [job], [frame])


def run_kernels(
    gpu: Gpu, jobs: Sequence[Job], frames: Sequence[Frame], window_count: int = 1
) -> None:
    """Launch and synchronise until NMS has finished, starting with `window_count` windows.

    The jobs must have the same decoder and number of tensors, and fit in the struct `Batch`.
    """
    first_job, image_count, stream = jobs[0], len(jobs), frames[0][0].stream
    launches = first_job.launches if image_count == 1 else _merge_launches(jobs)
    argument, window = first_job.argument, first_job.window
    _bind_tensors(gpu, jobs, frames, stream)
    try:
        if first_job.lists_pairs:  # otherwise the last kernel has reset the state
            for job in jobs:
                gpu.zero_memory(job.workspace.state_address, job.workspace.state_size, stream)
        window[0] = 0
        while True:
            for _, blocks, threads, kernel in launches:
                gpu.launch_kernel(kernel, blocks, image_count, threads, argument, stream)
            if window[0] + 1 == window_count:
                gpu.synchronize_stream(stream)
                if first_job.lists_pairs or not any(job.report[PENDING_COUNT] for job in jobs):
                    return
                window_count *= 2
            window[0] += 1
            launches = [launch for launch in launches if launch.stage >= FIRST_WINDOW_STAGE]
    except KeyboardInterrupt:
        gpu.synchronize_stream(stream)  # the caller is about to free memory that the kernels use
        raise


def _bind_tensors(gpu: Gpu, jobs: Sequence[Job], frames: Sequence[Frame], stream: int) -> None:
    """Put the addresses in the first job's argument, and order `stream` after the writers."""
    addresses, index, ordered_streams = jobs[0].addresses, 0, [stream]
    for job, frame in zip(jobs, frames):
        addresses[index] = job.address
        index += 1
        for tensor in frame:
            addresses[index] = tensor.address
            index += 1
            if tensor.writer_stream not in ordered_streams:
                gpu.order_streams(tensor.writer_stream, stream)
                ordered_streams.append(tensor.writer_stream)


def _merge_launches(jobs: Iterable[Job]) -> list[Launch]:
    """Return each kernel that any job needs, with the most blocks. Surplus blocks exit at once."""
    launches = sorted({launch for job in jobs for launch in job.launches})
    return list({launch.stage: launch for launch in launches}.values())
