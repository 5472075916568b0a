// Decode: sort the candidates, and turn one window of them into boxes with the plan's formula.

constexpr unsigned ROW_WIDTH = BOX_WIDTH + 3;  // the box, then these
constexpr unsigned SCORE_COLUMN = BOX_WIDTH, LABEL_COLUMN = BOX_WIDTH + 1;
constexpr unsigned ANCHOR_COLUMN = BOX_WIDTH + 2;

struct Decoded {
    floats<BOX_WIDTH + 1> box;  // ends with the formula's validity
    bool has_finite_values;
};

// Some of an anchor's values, read at each use: a run would not fit a thread's registers.
struct Values {
    const Job& job;
    const View* views;
    Cell cell;
    int size;
};

__device__ inline float read_run_value(const Values& run, int i) {
    return read_value(run.job, run.views[i], run.cell);
}

__device__ inline Values get_run(const Values& all, int run_index) {
    const int length = all.size / (NUM_RUNS ? NUM_RUNS : 1);
    return {all.job, all.views + run_index * length, all.cell, length};
}

__device__ inline Decoded decode_box(const Job& job, int anchor) {
    const int run_value_count = NUM_RUNS ? job.num_values - NUM_SCALARS : 0;
    const int segment = find_segment(job, anchor);
    const Values runs = {
        job,
        job.values + segment * (run_value_count + NUM_SCALARS),
        get_cell(job.segments[segment], anchor),
        run_value_count,
    };
    const View* views = runs.views + run_value_count;
    unsigned bits[NUM_SCALARS + 1];  // C++ has no empty array
    float scalars[NUM_SCALARS + 1];
#pragma unroll
    for (int i = 0; i < NUM_SCALARS; i++) {
        bits[i] = load_bits(get_address(job, views[i], runs.cell), views[i].kind);
    }
    bool are_finite = true;
#pragma unroll
    for (int i = 0; i < NUM_SCALARS; i++) {
        scalars[i] = convert_bits(bits[i], views[i]);
        are_finite &= is_finite(scalars[i]);
    }
    // This also brings the runs into the cache.
#pragma unroll 4
    for (int i = 0; i < run_value_count; i++) are_finite &= is_finite(read_run_value(runs, i));
    return {run_decoder(runs, scalars), are_finite};
}

__device__ inline bool is_admitted(const Job& job, Candidate candidate, const Decoded& decoded) {
    const float (&box)[BOX_WIDTH + 1] = decoded.box.at;
    bool is_in_range = true;
#pragma unroll
    for (int i = 0; i < BOX_WIDTH; i++) {
        const bool is_z = i == 2 && BOX_FORMAT == CUBOID;
        is_in_range &= is_z ? is_finite(box[i]) : fabsf(box[i]) < job.max_value;
    }
    if (!decoded.has_finite_values || !is_in_range) {
        add_count(job, decoded.has_finite_values ? OVERFLOWS : BAD_VALUES);
        return false;
    }
    if (box[BOX_WIDTH] == 0) {
        add_count(job, REJECTED);
        return false;
    }
    if (job.num_trusts && box[BOX_WIDTH] < job.trust_thresholds[candidate.label]) return false;
    if (job.num_edges == 0) return true;
    const float distance = formulas::ground_distance(box[0], box[1]);
    int bin = 0;
    for (int i = 0; i < job.num_edges; i++) bin += job.distance_edges[i] <= distance;
    return candidate.score >= job.distance_thresholds[bin * job.num_labels + candidate.label];
}

template <int N>
__device__ inline Shape make_shape(const floats<N>& box) {
    const float (&at)[N] = box.at;
    if constexpr (BOX_FORMAT == UPRIGHT_2D) {
        return {at[0], at[1], at[2], at[3]};
    } else {
        constexpr int SIZE = BOX_FORMAT == CUBOID ? 3 : 2, ANGLE = BOX_FORMAT == CUBOID ? 6 : 4;
        return make_rotated_shape(at[0], at[1], at[SIZE], at[SIZE + 1], at[ANGLE]);
    }
}

__device__ inline void decode_into_window(const Job& job, Key key, unsigned index) {
    const Candidate candidate = unpack_key(job, job.candidates, key);
    const float nms_threshold = job.nms_thresholds[candidate.label];
    const int nms_group = get_group(job, job.nms_group, candidate.anchor, candidate.label);
    const Decoded decoded = decode_box(job, candidate.anchor);
    Shape shape = make_shape(decoded.box);
    shape.nms_group = is_admitted(job, candidate, decoded) ? nms_group : -1;
    shape.nms_threshold = nms_threshold;
    job.shapes[index] = shape;
    job.max_ious[index] = 0;
    unsigned* row = job.rows + index * ROW_WIDTH;
#pragma unroll
    for (int i = 0; i < BOX_WIDTH; i++) row[i] = __float_as_uint(decoded.box.at[i]);
    row[SCORE_COLUMN] = __float_as_uint(candidate.score);
    row[LABEL_COLUMN] = candidate.label;
    row[ANCHOR_COLUMN] = candidate.anchor;
}

// Return the rank, among all `key_count` keys, of the one at `first + threadIdx.x`.
//
// The block sorts its own THREADS keys. Each key of the list then finds, by binary search, the
// first of those that it precedes, and a prefix sum of that histogram gives the ranks.
__device__ inline unsigned compute_rank(const Key* keys, unsigned key_count, unsigned first) {
    constexpr unsigned LOADS = 4;
    __shared__ Key unsorted[THREADS], sorted[THREADS];
    __shared__ unsigned histogram[THREADS], warp_totals[THREADS / WARP];
    const unsigned size = min(key_count - first, THREADS);
    const Key own_key = threadIdx.x < size ? keys[first + threadIdx.x] : ~0ull;
    unsorted[threadIdx.x] = own_key;
    __syncthreads();
    unsigned local_rank = threadIdx.x;
    if (threadIdx.x < size) {
        local_rank = 0;
#pragma unroll 8
        for (unsigned i = 0; i < size; i++) local_rank += unsorted[i] < own_key;
    }
    if (key_count == size) return local_rank;
    sorted[local_rank] = own_key;
    histogram[threadIdx.x] = 0;
    __syncthreads();

    const Key last_key = sorted[size - 1];
    for (unsigned start = threadIdx.x; start < key_count; start += LOADS * THREADS) {
        Key loaded[LOADS];
        unsigned bins[LOADS] = {};
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            loaded[i] = start + i * THREADS < key_count ? keys[start + i * THREADS] : last_key;
        }
#pragma unroll
        for (unsigned step = THREADS / 2; step; step /= 2) {
#pragma unroll
            for (unsigned i = 0; i < LOADS; i++) {
                if (sorted[bins[i] + step - 1] <= loaded[i]) bins[i] += step;
            }
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            if (loaded[i] < last_key) atomicAdd(&histogram[bins[i]], 1u);
        }
    }
    __syncthreads();
    const unsigned sum_in_warp = scan_warp(histogram[threadIdx.x]);
    histogram[threadIdx.x] = sum_in_warp;
    if (get_lane() == WARP - 1) warp_totals[threadIdx.x / WARP] = sum_in_warp;
    __syncthreads();
    unsigned rank = histogram[local_rank];
    for (unsigned warp = 0; warp < local_rank / WARP; warp++) rank += warp_totals[warp];
    return rank;
}

// Return how many candidates this launch's window holds: 0 once the image is finished.
__device__ inline unsigned get_window_count(const Job& job, const Batch& batch) {
    const unsigned candidate_count = job.candidates.counts[0];
    const unsigned first_rank = min(batch.window * job.window_size, candidate_count);
    return min(candidate_count - first_rank, job.window_size);
}

// For the first window, this sorts all candidates. The last block writes the sample.
extern "C" __global__ void __launch_bounds__(THREADS, 1) decode_window(const Batch batch) {
    const Job& job = load_job(batch);
    const bool sorts = batch.window == 0;
    const unsigned block_count = gridDim.x - 1;
    if (blockIdx.x == block_count) {
        if (sorts) write_sample(job);
        return;
    }
    const unsigned first_rank = batch.window * job.window_size;
    const Key* keys = sorts ? job.candidates.keys : job.sorted_keys + first_rank;
    const unsigned key_count = sorts ? job.candidates.counts[0] : get_window_count(job, batch);
    for (unsigned first = blockIdx.x * THREADS; first < key_count; first += block_count * THREADS) {
        const unsigned i = first + threadIdx.x;
        const unsigned index = sorts ? compute_rank(keys, key_count, first) : i;
        if (i >= key_count) continue;
        if (index < job.window_size) decode_into_window(job, keys[i], index);
        else job.sorted_keys[index] = keys[i];
    }
}
