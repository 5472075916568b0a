"""One plan on the GPU. After the first frame under some rules, a frame only launches and waits."""

from __future__ import annotations

from collections.abc import Sequence

from detpost_ros.core.errors import TensorError
from detpost_ros.core.limits import MAX_TENSORS
from detpost_ros.core.plan import Listing, Plan, Rules, Survivors

from ..rows import Columns, sample_of
from ..tables import slots_of, tabulate
from .device import Gpu
from .job import Job
from .launching import Frame, run_jobs
from .layout import build_segment_records, build_tile_records, check_strides
from .memory import upload_tables


class CudaPipeline:
    """The plan's tables on the GPU, and a pool of jobs: one for each image that runs at a time."""

    def __init__(self, gpu: Gpu, plan: Plan, tensors: Frame) -> None:
        if len(tensors) > MAX_TENSORS:
            raise TensorError(f'{len(tensors)} tensors is over the limit of {MAX_TENSORS}')
        check_strides(tensors)
        self._gpu, self.plan = gpu, plan
        # Images can share their launches if this is equal.
        self.launch_key = plan.decoder, plan.box_format, len(tensors)
        self._idle_jobs: dict[bool, list[Job]] = {False: [], True: []}  # by `lists_pairs`
        self._sample = sample_of(plan)
        tables = tabulate(plan)
        columns, segments = Columns(tables), build_segment_records(tables)
        tiles = build_tile_records(segments)
        arrays = {
            'segments': segments,
            'values': slots_of(tables),
            'row_views': columns.views(tables),
            'sample': self._sample,
            'tiles': tiles,
            'tensors': tables.constants,  # the frame's tensors replace all addresses but the first
        }
        with gpu:
            self._tables, addresses = upload_tables(gpu, arrays)
            gpu.synchronize_stream(gpu.get_current_stream())
        self._job_fields = addresses | {
            'tensor_count': len(tensors),
            'tile_count': len(tiles),
            'num_values': tables.num_values,
            'num_segments': len(plan.segments),
            'num_anchors': tables.num_anchors,
            'num_labels': plan.num_labels,
            'num_columns': columns.count,
            'sample_size': len(self._sample),
            'is_logit': plan.logits,
            'counts_minus_infinity': plan.counts_minus_infinity,
            'max_value': plan.max_value,
            'pixel_offset': plan.pixel_offset,
        }

    def __call__(self, tensors: Frame, rules: Rules) -> Survivors:
        with self._gpu:
            job = self.acquire_job(rules)
            run_jobs(self._gpu, (job,), (tensors,))
        survivors = job.read_survivors()
        self.release_job(job)
        return survivors

    def select(self, tensors: Frame, rules: Rules) -> Listing:
        with self._gpu:
            job = self.acquire_job(rules, lists_pairs=True)
            run_jobs(self._gpu, (job,), (tensors,))
        listing = job.read_listing()
        self.release_job(job)
        return listing

    def acquire_job(self, rules: Rules, lists_pairs: bool = False) -> Job:
        """Return a job with `rules`, for the caller alone. Call it inside `with gpu:`."""
        try:
            job = self._idle_jobs[lists_pairs].pop()
        except IndexError:
            job = Job(self._gpu, self.plan, self._job_fields, self._sample, lists_pairs)
        if job.rules is not rules:
            job.set_rules(rules)
        return job

    def release_job(self, job: Job) -> None:
        """Return a job to the pool. One that has raised is never released: its state is unknown."""
        self._idle_jobs[job.lists_pairs].append(job)


def run_pass(gpu: Gpu, tasks: Sequence[tuple[CudaPipeline, Frame, Rules]]) -> list[Survivors]:
    """Run tasks whose pipelines have the same `launch_key`, and whose addresses fit one launch."""
    with gpu:
        jobs = [pipeline.acquire_job(rules) for pipeline, _, rules in tasks]
        run_jobs(gpu, jobs, [tensors for _, tensors, _ in tasks])
    results = [job.read_survivors() for job in jobs]
    # In reverse, so that the next such batch finds each image's rules in its job.
    for (pipeline, _, _), job in zip(reversed(tasks), reversed(jobs)):
        pipeline.release_job(job)
    return results
