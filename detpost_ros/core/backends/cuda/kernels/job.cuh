// What every kernel of a frame starts from.

constexpr unsigned WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline unsigned get_lane() { return threadIdx.x % WARP; }
__device__ inline unsigned mask_below(unsigned bit) { return (1u << bit) - 1; }
__device__ inline int find_lowest_bit(unsigned bits) { return __ffs(bits) - 1; }

// Copy the job of this block's image to shared memory, and add its tensors' addresses.
__device__ inline const Job& load_job(const Batch& batch) {
    __shared__ Job job;
    constexpr unsigned WORDS = (sizeof job - sizeof job.tensors) / sizeof(Key) + 1;
    static_assert(WORDS <= THREADS && NUM_TENSORS <= THREADS + 1, "a thread copies one word");
    const unsigned first = blockIdx.y * (batch.tensor_count + 1), i = threadIdx.x;
    if (i < WORDS) ((Key*)&job)[i] = ((const Key*)batch.addresses[first])[i];
    if (i < batch.tensor_count) job.tensors[1 + i] = batch.addresses[first + 1 + i];
    __syncthreads();
    return job;
}

__device__ inline void add_count(const Job& job, Counter counter, unsigned amount = 1) {
    atomicAdd(&job.state->counters[counter], amount);
}

// Return the sum of `value` over this lane and the lower ones. All lanes must call it.
__device__ inline unsigned scan_warp(unsigned value) {
#pragma unroll
    for (unsigned step = 1; step < WARP; step *= 2) {
        const unsigned earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (get_lane() >= step) value += earlier;
    }
    return value;
}
