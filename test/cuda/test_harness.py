"""The harness catches the faults that it is there to rule out."""

import numpy as np
import pytest

from detpost_ros.core.backends.cuda import device, source, workspace
from detpost_ros.core.backends.selection import read_tensor

from .harness import KernelFault, pack_pointers
from .test_against_cpu import box_plan, open_rules, random_boxes, run

# Each runs as 2 blocks of 64 threads. `out` holds 128 words, of which the first 64 are zeroed.
FAULTS = {
    'out[g + 1] = 0;': 'write out of bounds',
    'out[g] = in[g + 1];': 'read out of bounds',
    'out[g] = __ldg(in - 1);': 'read out of bounds',
    'out[g] = __ldg((const uint4*)(in + 1)).x;': 'misaligned',
    'in[g] = 0;': 'write to an input',
    'out[g] += 1;': 'nothing has written',
    'out[t] = g;': 'race with a write',
    'out[g] = out[0];': 'race with a',
    'atomicAdd(out, 1u); if (g == 127) out[1] = out[0];': 'race with a write',
    's[t] = t; out[g] = s[63 - t];': 'nothing has written',
    's[t] = t; __syncthreads(); s[t] = s[63 - t];': 'race with a',
    's[t] = 0; __ballot_sync(~0u, 1); out[g] = s[t ^ 1];': 'race with a write',
    'if (g < 64) s[t] = t; __syncthreads(); out[g] = s[t];': 'nothing has written',
    's[t + 1] = 0; __syncthreads(); out[g] = s[1];': 'index out of bounds',
    'if (t < 32) __syncthreads();': 'never reach a barrier',
    'if (t % 2) out[g] = __ballot_sync(~0u, 1);': 'never reach a warp operation',
    'out[g] = __shfl_sync(1u << t % 32, t, 0);': 'outside its mask',
    'out[g] = 1u << t;': 'shift out of range',
    'out[g] = 7 / t;': 'division by zero',
    'out[g] = (int)g * 0x7ffffff;': 'signed overflow',
}
SOUND = (
    's[t] = in[g]; __syncthreads(); out[g] = s[63 - t] + __shfl_sync(~0u, t, 3);',
    'const unsigned turn = atomicAdd(out, 1u); if (g >= 64) out[g] = turn;',
    'out[g] = 2 * __syncthreads_or(g == 70); out[g] += __syncthreads_or(t > 64);',
)
BODIES = [*FAULTS, *SOUND]
PROGRAM = 'struct Pointers { unsigned *in, *out; };\n' + '\n'.join(
    f'extern "C" __global__ void k{number}(const Pointers pointers) {{\n'
    '__shared__ unsigned s[64]; unsigned *in = pointers.in, *out = pointers.out;\n'
    f'const unsigned t = threadIdx.x, g = blockIdx.x * blockDim.x + t; {body} }}'
    for number, body in enumerate(BODIES)
)


def launch(harness, body, pointer_count=2):
    gpu = device.get_gpu(0)
    words = read_tensor(harness.put(np.arange(128, dtype=np.uint32)))
    out = gpu.allocate_pinned(512).view(np.uint32)
    gpu.zero_memory(out.ctypes.data, 256, 0)
    argument = pack_pointers(*[words.address, out.ctypes.data][:pointer_count])
    with gpu:
        gpu.launch_kernel(gpu.load_kernel(PROGRAM, f'k{BODIES.index(body)}'), 2, 1, 64, argument, 0)
        gpu.synchronize_stream(0)
    return out


@pytest.mark.parametrize('body', FAULTS)
def test_a_planted_fault_is_named(harness, body):
    with pytest.raises(KernelFault, match=FAULTS[body]):
        launch(harness, body)


def test_a_sound_kernel_computes(harness):
    threads = np.arange(128)
    np.testing.assert_array_equal(launch(harness, SOUND[0]), (threads ^ 63) + (threads & 32) + 3)


def test_a_barrier_combines_the_flags_of_its_block(harness):
    np.testing.assert_array_equal(launch(harness, SOUND[2]), [0] * 64 + [2] * 64)


def test_seeds_change_the_order_of_threads(harness):
    orders = set()
    for harness.seed in range(4):
        orders.add(launch(harness, SOUND[1])[64:].tobytes())
    assert len(orders) == 4


def test_wrong_arguments_are_refused(harness):
    with pytest.raises(KernelFault, match=r'arguments of \[16\] bytes'):
        launch(harness, SOUND[0], pointer_count=1)


def test_nothing_runs_before_a_wait(harness):
    gpu = device.get_gpu(0)
    memory = gpu.allocate_pinned(8)
    memory[:] = 1
    gpu.zero_memory(memory.ctypes.data, 8, 0)
    assert memory.all()
    gpu.synchronize_stream(0)
    assert not memory.any()


def run_crowded_frame():
    random = np.random.default_rng(0)
    tensors = [random.random((900, 1), np.float32), random_boxes(random, 900, 300)]
    run('cuda', box_plan(tensors), tensors, open_rules(1))


def test_a_barrier_taken_from_a_real_kernel_is_missed(harness, monkeypatch):
    def spoilt(*what):
        line = 'indices[count_flags(flags, threadIdx.x)] = index;'
        return source.build_decoder_program(*what).replace(f'{line}\n    __syncthreads();', line)

    monkeypatch.setattr(workspace, 'build_decoder_program', spoilt)
    with pytest.raises(KernelFault, match=r'suppress_window: (race|read of) .*suppress\.cu:\d+'):
        run_crowded_frame()


def test_a_list_with_one_place_too_few_overflows(harness, monkeypatch):
    count_pairs = workspace._count_pairs_by_group
    monkeypatch.setattr(workspace, '_count_pairs_by_group', lambda *args: count_pairs(*args) - 1)
    with pytest.raises(KernelFault, match='select_candidates: write out of bounds'):
        run_crowded_frame()
