// Top-k: pass on the best `nms_top_k` candidates of each list.
//
// A long list takes two passes: first several blocks each keep the best of one slice.

// Return the bound that exactly `top_k` of the keys do not exceed, or all if there are no more.
// This is a radix selection, a byte at a time from the top; distinct scores take 3 or 4 passes.
__device__ inline Key find_top_k_bound(const Key* keys, unsigned size, unsigned top_k) {
    constexpr unsigned BINS = 256, BINS_PER_LANE = BINS / WARP, LOADS = 4;
    __shared__ unsigned histogram[BINS];
    __shared__ unsigned chosen_bin, keys_before, keys_within;
    if (size <= top_k) return ~0ull;

    Key prefix = 0;
    for (int shift = 56;; shift -= 8) {
        if (threadIdx.x < BINS) histogram[threadIdx.x] = 0;
        __syncthreads();
        for (unsigned first = threadIdx.x; first < size; first += LOADS * LARGE_BLOCK) {
            Key loaded[LOADS];
#pragma unroll
            for (unsigned i = 0; i < LOADS; i++) {
                loaded[i] = keys[min(first + i * LARGE_BLOCK, size - 1)];
            }
#pragma unroll
            for (unsigned i = 0; i < LOADS; i++) {
                const Key bin = (loaded[i] ^ prefix) >> shift;
                if (first + i * LARGE_BLOCK < size && bin < BINS) atomicAdd(&histogram[bin], 1u);
            }
        }
        __syncthreads();
        if (threadIdx.x < WARP) {
            unsigned bin = get_lane() * BINS_PER_LANE, lane_total = 0;
            for (unsigned i = 0; i < BINS_PER_LANE; i++) lane_total += histogram[bin + i];
            unsigned before = scan_warp(lane_total) - lane_total;
            if (before < top_k && top_k <= before + lane_total) {
                while (before + histogram[bin] < top_k) before += histogram[bin++];
                chosen_bin = bin;
                keys_before = before;
                keys_within = histogram[bin];
            }
        }
        __syncthreads();
        prefix |= (Key)chosen_bin << shift;
        top_k -= keys_before;
        if (keys_within == top_k || shift == 0) return prefix | ((1ull << shift) - 1);
    }
}

__device__ inline void keep_top_k(const Job& job, const TopK& pass) {
    if (blockIdx.x >= pass.block_count) return;
    const unsigned group = blockIdx.x / pass.slice_count, slice = blockIdx.x % pass.slice_count;
    const unsigned list_size = pass.source.counts[group];
    const unsigned slice_size = (list_size + pass.slice_count - 1) / pass.slice_count;
    const unsigned first = min(slice * slice_size, list_size);
    const unsigned size = min(slice_size, list_size - first);
    const Key* keys = get_keys(pass.source, group) + first;

    if (threadIdx.x == 0 && size > job.nms_top_k) add_count(job, CUT, size - job.nms_top_k);
    const Key bound = find_top_k_bound(keys, size, job.nms_top_k);
    unsigned confident_count = 0;
    for (unsigned i = threadIdx.x; i < size; i += LARGE_BLOCK) {
        const Candidate candidate = unpack_key(job, pass.source, keys[i]);
        if (keys[i] > bound) {
            confident_count += candidate.score >= job.confident_score;
        } else if (pass.expands) {
            const int segment = find_segment(job, candidate.anchor);
            const Anchor anchor = read_anchor(job, segment, candidate.anchor);
            append_every_class(job, pass.target, anchor, false);
        } else {
            append_candidate(job, pass.target, candidate);
        }
    }
    if (confident_count) add_count(job, CUT_BEFORE_NMS, confident_count);
}

extern "C" __global__ void __launch_bounds__(LARGE_BLOCK, 1) truncate_slices(const Batch batch) {
    const Job& job = load_job(batch);
    keep_top_k(job, job.slice_top_k);
}

extern "C" __global__ void __launch_bounds__(LARGE_BLOCK, 1) truncate_lists(const Batch batch) {
    const Job& job = load_job(batch);
    keep_top_k(job, job.list_top_k);
}
