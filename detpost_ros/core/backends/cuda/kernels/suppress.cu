// Suppress: one block decides which boxes of the window survive, and writes them to host memory.
//
// Greedy NMS is the only solution of "a box survives unless a better survivor overlaps it". The
// block takes a chunk of boxes, one for each thread, and applies that rule to all of them until
// nothing changes. The number of rounds is the length of the longest chain of overlaps.

constexpr unsigned CHUNK = LARGE_BLOCK, CHUNK_TILES = CHUNK / NMS_TILE, CHUNK_WARPS = CHUNK / WARP;

__device__ inline Mask get_tile_mask(const unsigned* flags, unsigned tile) {
    return (Mask)flags[2 * tile + 1] << 32 | flags[2 * tile];
}

// Set bit threadIdx.x of `flags` for all threads of the block.
__device__ inline void share_flags(unsigned* flags, bool flag) {
    const unsigned warp_flags = __ballot_sync(ALL_LANES, flag);
    if (get_lane() == 0) flags[threadIdx.x / WARP] = warp_flags;
    __syncthreads();
}

// Return the number of flags of the threads below `thread`, which may be CHUNK.
__device__ inline unsigned count_flags(const unsigned* flags, unsigned thread) {
    unsigned count = 0;
#pragma unroll
    for (unsigned warp = 0; warp < CHUNK_WARPS; warp++) {
        const unsigned below = warp == thread / WARP ? mask_below(thread % WARP) : ALL_LANES;
        if (warp <= thread / WARP) count += __popc(flags[warp] & below);
    }
    return count;
}

// Return the number of lower threads that have a flag and are in this thread's group.
__device__ inline unsigned count_flags_in_group(const unsigned* flags, const int* groups) {
    unsigned count = 0;
    for (unsigned warp = 0; warp <= threadIdx.x / WARP; warp++) {
        unsigned lanes = flags[warp] & (warp == threadIdx.x / WARP ? mask_below(get_lane()) : ~0u);
        for (; lanes; lanes &= lanes - 1) {
            count += groups[warp * WARP + find_lowest_bit(lanes)] == groups[threadIdx.x];
        }
    }
    return count;
}

// Adaptive NMS lowers the threshold for each better survivor, so the IoUs are computed again.
__device__ inline bool survives_adaptive_nms(
    const Job& job, unsigned index, const unsigned* survivor_flags, unsigned better_count
) {
    const Shape& box = job.shapes[index];
    const float threshold = formulas::decayed(box.nms_threshold, job.nms_eta, better_count);
    if (__uint_as_float(job.max_ious[index]) > threshold) return false;
    for (unsigned tile = 0; tile <= index / NMS_TILE; tile++) {
        Mask columns = get_overlap_row(job, index)[tile * NMS_TILE];
        for (columns &= get_tile_mask(survivor_flags, tile); columns; columns &= columns - 1) {
            const Shape& better = job.shapes[tile * NMS_TILE + __ffsll(columns) - 1];
            if (compute_iou(job, box, better) > threshold) return false;
        }
    }
    return true;
}

// Decide the boxes from index `first` on, and set their `survivor_flags`. Return this thread's.
__device__ inline bool suppress_chunk(
    const Job& job, unsigned first, unsigned box_count, unsigned* survivor_flags
) {
    __shared__ int nms_groups[CHUNK];
    const unsigned index = first + threadIdx.x, first_tile = first / NMS_TILE;
    unsigned* const chunk_flags = survivor_flags + first / WARP;
    Mask overlaps[CHUNK_TILES] = {}, earlier_overlaps = 0;
    int nms_group = -1;
    if (index < box_count) {
        const Mask* row = get_overlap_row(job, index);
        nms_group = job.shapes[index].nms_group;
        earlier_overlaps = job.max_ious[index];
#pragma unroll
        for (unsigned i = 0; i < CHUNK_TILES; i++) {
            if (i <= threadIdx.x / NMS_TILE) overlaps[i] = row[(first_tile + i) * NMS_TILE];
        }
#pragma unroll 8
        for (unsigned tile = 0; tile < first_tile; tile++) {
            earlier_overlaps |= row[tile * NMS_TILE] & get_tile_mask(survivor_flags, tile);
        }
    }
    nms_groups[threadIdx.x] = nms_group;

    bool survives = nms_group >= 0 && !earlier_overlaps, survived;
    do {
        share_flags(chunk_flags, survives);
        survived = survives;
        if (nms_group < 0) continue;
        if (is_adaptive(job)) {
            const unsigned better_count =
                job.nms_group_counts[nms_group] + count_flags_in_group(chunk_flags, nms_groups);
            survives = survives_adaptive_nms(job, index, survivor_flags, better_count);
        } else {
            Mask suppressors = earlier_overlaps;
#pragma unroll
            for (unsigned i = 0; i < CHUNK_TILES; i++) {
                suppressors |= overlaps[i] & get_tile_mask(chunk_flags, i);
            }
            survives = !suppressors;
        }
    } while (__syncthreads_or(survives != survived));
    if (survives && is_adaptive(job)) atomicAdd(&job.nms_group_counts[nms_group], 1u);
    return survives;
}

// Return whether this thread's survivor is among the best `keep_top_k` of its class or segment.
__device__ inline bool is_within_group_limit(
    const Job& job, const unsigned* row, bool survives, const unsigned* chunk_flags
) {
    __shared__ int groups[CHUNK];
    const int group =
        survives ? get_group(job, job.keep_group, row[ANCHOR_COLUMN], row[LABEL_COLUMN]) : 0;
    const unsigned earlier_count = job.keep_group_counts[group];
    groups[threadIdx.x] = group;
    __syncthreads();
    if (!survives || earlier_count >= job.keep_top_k) return false;
    atomicAdd(&job.keep_group_counts[group], 1u);
    const unsigned capacity = job.keep_top_k - earlier_count;
    return count_flags(chunk_flags, threadIdx.x) < capacity
           || count_flags_in_group(chunk_flags, groups) < capacity;
}

// Append the rows of the threads with `is_result` to the results, and return how many they are.
__device__ inline unsigned write_rows(
    const Job& job, const Batch& batch, unsigned index, bool is_result, unsigned first_row
) {
    __shared__ unsigned flags[CHUNK_WARPS], indices[CHUNK];
    share_flags(flags, is_result);
    const unsigned row_count = count_flags(flags, CHUNK);
    if (is_result) indices[count_flags(flags, threadIdx.x)] = index;
    __syncthreads();
    if (batch.indices) {
        if (threadIdx.x < row_count) {
            const unsigned* row = job.rows + indices[threadIdx.x] * ROW_WIDTH;
            batch.indices[first_row + threadIdx.x] = row[ANCHOR_COLUMN];
        }
    } else if (first_row + row_count <= job.row_capacity) {
        // One word for each thread, so that a warp's stores to the host are coalesced.
        unsigned* results = job.results + (Bytes)first_row * ROW_WIDTH;
        for (unsigned i = threadIdx.x; i < row_count * ROW_WIDTH; i += CHUNK) {
            results[i] = __ldg(job.rows + indices[i / ROW_WIDTH] * ROW_WIDTH + i % ROW_WIDTH);
        }
    }
    return row_count;
}

extern "C" __global__ void __launch_bounds__(LARGE_BLOCK, 1) suppress_window(const Batch batch) {
    __shared__ unsigned survivor_flags[MAX_WINDOW_SIZE / WARP];
    const Job& job = load_job(batch);
    const unsigned box_count = get_window_count(job, batch);
    if (batch.window && !box_count) return;
    unsigned pending_count = job.candidates.counts[0] - batch.window * job.window_size - box_count;
    unsigned survivor_count = job.state->survivor_count, row_count = job.state->row_count;

    for (unsigned first = 0; first < box_count; first += CHUNK) {
        const unsigned index = first + threadIdx.x;
        const unsigned *row = job.rows + index * ROW_WIDTH, *flags = survivor_flags + first / WARP;
        const bool survives = suppress_chunk(job, first, box_count, survivor_flags);
        const unsigned survivor_index = survivor_count + count_flags(flags, threadIdx.x);
        survivor_count += count_flags(flags, CHUNK);
        if (survives && pending_count) job.survivors[survivor_index] = job.shapes[index];

        const bool is_result = job.keep_group == FRAME
                                   ? survives && survivor_index < job.keep_top_k
                                   : is_within_group_limit(job, row, survives, flags);
        if (survives && !is_result) {
            add_count(job, CUT);
            const float score = __uint_as_float(row[SCORE_COLUMN]);
            if (score >= job.confident_score) add_count(job, CUT_AFTER_NMS);
        }
        row_count += write_rows(job, batch, index, is_result, row_count);
        if (job.keep_group == FRAME && survivor_count > job.keep_top_k) {
            pending_count = 0;
            break;
        }
    }

    __syncthreads();
    if (threadIdx.x == 0) {
        job.report->row_count = row_count;
        job.report->pending_count = pending_count;
    }
    if (pending_count) {
        if (threadIdx.x == 0) {
            job.state->survivor_count = survivor_count;
            job.state->row_count = row_count;
        }
        return;
    }
    // Resetting the state here saves the next frame a memset. Each counter has its own thread.
    unsigned* const state = (unsigned*)job.state;
    for (unsigned i = threadIdx.x; i < job.state_words; i += CHUNK) {
        if (i < NUM_COUNTERS) job.report->counters[i] = state[i];
        state[i] = 0;
    }
}
