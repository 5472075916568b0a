// Select: one pass over each gate in memory order, whatever its layout.
//
// A block first streams a tile and records the few elements that reach the gate's lower bound.
// Its threads then take one of those hits each, so that sigmoids and rows of classes are computed
// in parallel, and only for elements that may pass.

constexpr unsigned ELEMENTS_PER_THREAD = TILE / THREADS;
constexpr unsigned WIDE_LOAD = sizeof(uint4);

struct Element {
    Bytes offset;
    unsigned anchor;  // within the segment
    unsigned channel;
};

__device__ inline Element locate_element(const Segment& segment, unsigned index) {
    Element element = {0, 0, 0};
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const Axis axis = segment.gate_axes[i];
        if (axis.size == 1) break;
        const unsigned position = index % axis.size;
        index /= axis.size;
        element.offset += position * axis.stride;
        element.anchor += position * axis.anchor_step;
        element.channel += position * axis.channel_step;
    }
    return element;
}

struct Scan {
    const char* data;
    unsigned first;  // wraps below zero where a dense gate is not aligned to a wide load
    unsigned element_count;
    int kind;
    float scale, zero_point, lower_bound;
    bool uses_magnitudes;  // so that minus infinity is a hit
    unsigned* hits;
    unsigned* hit_count;
};

// NaN is a hit too, so that it is counted.
__device__ inline bool is_hit(const Scan& scan, unsigned bits, int kind) {
    const float value = convert_bits(bits, kind, scan.scale, scan.zero_point);
    return !((scan.uses_magnitudes && kind <= BFLOAT16 ? fabsf(value) : value) < scan.lower_bound);
}

__device__ inline void record_hit(const Scan& scan, unsigned index) {
    scan.hits[atomicAdd(scan.hit_count, 1u)] = index;
}

template <int KIND, unsigned SIZE>
__device__ inline void scan_dense(const Scan& scan) {
    constexpr unsigned PER_LOAD = WIDE_LOAD / SIZE, LOADS = ELEMENTS_PER_THREAD / PER_LOAD;
    const unsigned first = scan.first + threadIdx.x * PER_LOAD, step = THREADS * PER_LOAD;
    const unsigned element_count = scan.element_count;
    uint4 loaded[LOADS];
    bool is_complete[LOADS];
#pragma unroll
    for (unsigned load = 0; load < LOADS; load++) {
        const unsigned index = first + load * step;
        is_complete[load] = index < element_count && index + PER_LOAD <= element_count;
        if (is_complete[load]) {
            loaded[load] = __ldg((const uint4*)(scan.data + (Bytes)index * SIZE));
        }
    }
#pragma unroll
    for (unsigned load = 0; load < LOADS; load++) {
        const unsigned index = first + load * step;
        unsigned hits = 0;
        if (is_complete[load]) {
            const uint4 words = loaded[load];
#pragma unroll
            for (unsigned i = 0; i < PER_LOAD; i++) {
                const unsigned byte = i * SIZE;
                const unsigned word = byte < 4    ? words.x
                                      : byte < 8  ? words.y
                                      : byte < 12 ? words.z
                                                  : words.w;
                hits |= unsigned(is_hit(scan, word >> (byte % 4 * 8), KIND)) << i;
            }
        } else {
            // The unaligned ends count as hits, since each hit is read again individually.
            for (unsigned i = 0; i < PER_LOAD; i++) {
                hits |= unsigned(index + i < element_count) << i;
            }
        }
        for (; hits; hits &= hits - 1) record_hit(scan, index + find_lowest_bit(hits));
    }
}

__device__ inline void scan_strided(const Scan& scan, const Segment& segment, unsigned anchors) {
    constexpr unsigned LOADS = 4;
#pragma unroll 1
    for (unsigned done = 0; done < ELEMENTS_PER_THREAD; done += LOADS) {
        const unsigned first = scan.first + done * THREADS + threadIdx.x;
        unsigned bits[LOADS];
        bool is_valid[LOADS];
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            is_valid[i] = first + i * THREADS < scan.element_count;
            if (!is_valid[i]) continue;
            const Element element = locate_element(segment, first + i * THREADS);
            is_valid[i] = element.anchor < anchors;
            if (is_valid[i]) bits[i] = load_bits(scan.data + element.offset, scan.kind);
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            if (is_valid[i] && is_hit(scan, bits[i], scan.kind)) {
                record_hit(scan, first + i * THREADS);
            }
        }
    }
}

__device__ inline unsigned count_valid_anchors(
    const Job& job, const Segment& segment, bool counts_invalid
) {
    if (!segment.count.channels) return segment.anchors;
    const float stored = read_value(job, segment.count, {0, 0, 0});
    if (stored >= 0 && stored <= (double)segment.anchors) return stored;
    if (counts_invalid) add_count(job, BAD_LABELS);
    return stored > 0 ? segment.anchors : 0;
}

__device__ inline void process_hit(const Job& job, int segment, Element element, float value) {
    if (is_invalid_score(job, value)) return add_count(job, BAD_SCORES);
    const int index = job.segments[segment].first_anchor + element.anchor;
    const Anchor anchor = read_anchor(job, segment, index);
    if (anchor.has_objectness) {
        if (!(anchor.objectness >= job.objectness_threshold)) return;
        if (job.labelling == EVERY) return append_every_class(job, job.selected, anchor, true);
    }
    const bool has_one_class = job.labelling == EVERY || job.segments[segment].scores.channels == 1;
    const int channel = has_one_class && !anchor.has_objectness
                            ? element.channel
                            : find_best_class(job, anchor, element.channel, value);
    const bool any_label = job.labelling == EVERY_OF_BEST_ANCHORS;
    if (channel >= 0) append_if_passing(job, job.selected, anchor, channel, value, any_label);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) select_candidates(const Batch batch) {
    __shared__ unsigned hits[TILE];
    __shared__ unsigned hit_count;
    if (threadIdx.x == 0) hit_count = 0;
    const Job& job = load_job(batch);
    if (blockIdx.x >= job.tile_count) return;

    const Tile tile = job.tiles[blockIdx.x];
    const Segment& segment = job.segments[tile.segment];
    const View& gate = segment.objectness.channels ? segment.objectness : segment.scores;
    Scan scan = {
        job.tensors[gate.tensor] + gate.offset,
        tile.first_element,
        min(segment.gate_elements, batch.max_elements),
        gate.kind,
        gate.scale,
        gate.zero_point,
        job.lower_bounds[tile.segment].gate,
        job.counts_minus_infinity != 0,
        hits,
        &hit_count,
    };
    if (segment.gate_is_dense) {
        scan.first -= unsigned((Bytes)scan.data % WIDE_LOAD) / get_load_size(scan.kind);
        if (scan.kind == FLOAT32) scan_dense<FLOAT32, 4>(scan);
        else if (scan.kind == FLOAT16) scan_dense<FLOAT16, 2>(scan);
        else if (scan.kind == BFLOAT16) scan_dense<BFLOAT16, 2>(scan);
        else if (scan.kind == INT8) scan_dense<INT8, 1>(scan);
        else scan_dense<UINT8, 1>(scan);
    } else {
        const bool is_first_thread = tile.first_element + threadIdx.x == 0;
        scan_strided(scan, segment, count_valid_anchors(job, segment, is_first_thread));
    }
    __syncthreads();

    for (unsigned i = threadIdx.x; i < hit_count; i += THREADS) {
        const Element element = locate_element(segment, hits[i]);
        const float value = convert_bits(load_bits(scan.data + element.offset, scan.kind), gate);
        if (value >= scan.lower_bound || is_invalid_score(job, value)) {
            process_hit(job, tile.segment, element, value);
        }
    }
}
