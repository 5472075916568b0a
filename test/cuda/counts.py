"""What a frame costs on CUDA, counted on the harness: `python -m test.cuda.counts`."""

from dataclasses import dataclass

import numpy as np

from detpost_ros.core import load_settings
from detpost_ros.core.backends.selection import get_cuda_backend, read_tensor
from detpost_ros.core.config import presets
from detpost_ros.core.synthetic import blank_frame, planted_frame

from . import places

SECTOR = 32  # bytes that a GPU fetches at a time


@dataclass
class Cost:
    launches: int
    waits: int
    memsets: int
    allocations: int
    uploaded: int
    score_bytes: int  # of the objectness, where there is one
    fetched: int  # by select, in sectors, counting each warp's load as if there were no cache
    wide_share: float  # of the bytes that select loads, those in 16-byte loads
    device_memory: int
    tensor_bytes: int


def fetched_bytes(loads):
    """Group the lanes' loads into warp instructions, and count the sectors that each touches."""
    thread = (loads['block'] << np.uint64(10)) + loads['thread']
    order = np.lexsort((thread, loads['code']))  # stable, so each thread's loads stay in order
    thread, code, address = thread[order], loads['code'][order], loads['address'][order]
    position = np.arange(len(order))
    is_first = np.r_[True, (thread[1:] != thread[:-1]) | (code[1:] != code[:-1])]
    repetition = position - np.maximum.accumulate(position * is_first)
    keys = np.array([address // SECTOR, repetition, thread // 32, code], np.uint64)
    keys = keys[:, np.lexsort(keys)]
    return SECTOR * (1 + int((keys[:, 1:] != keys[:, :-1]).any(axis=0).sum()))


def measure(harness, preset, **overrides):
    settings = load_settings(preset, **overrides)
    plan, rules = blank_frame(settings)[1], settings.rules()
    host = list(planted_frame(settings).values())
    tensors = [read_tensor(harness.put(tensor)) for tensor in host]
    harness.counts.clear()
    pipeline = get_cuda_backend(0).prepare(plan, tensors)
    pipeline(tensors, rules)
    memory = harness.counts['device_bytes']
    harness.counts.clear()
    harness.launched.clear()
    harness.loads = {}
    assert len(pipeline(tensors, rules).scores)
    loads, harness.loads = harness.loads['select_candidates'], None
    return Cost(
        len(harness.launched),
        *(harness.counts[name] for name in ('waits', 'memsets', 'allocations', 'uploaded_bytes')),
        score_bytes=sum(4 * (part.objectness or part.scores).size for part in plan.segments),
        fetched=fetched_bytes(loads),
        wide_share=loads['size'][loads['size'] == 16].sum() / loads['size'].sum(),
        device_memory=memory,
        tensor_bytes=sum(tensor.nbytes for tensor in host),
    )


def main():
    print(
        '| Preset | Launches | Waits | Tensors | Scores | Fetched by select '
        '| Working memory |\n| --- |' + ' ---: |' * 6
    )
    with places.harness() as harness:
        for preset in presets():
            cost = measure(harness, preset)
            assert cost.allocations == cost.uploaded == 0
            sizes = (cost.tensor_bytes, cost.score_bytes, cost.fetched, cost.device_memory)
            cells = [
                f'`{preset}`',
                str(cost.launches),
                str(cost.waits),
                *(f'{size / 1e6:.2f}' for size in sizes),
            ]
            print(f'| {" | ".join(cells)} |')
    print('\nSizes are in MB. No frame allocates.')
    print('Where a head has an objectness, Scores is its size.')


if __name__ == '__main__':
    main()
