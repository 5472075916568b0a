// From one anchor's stored values to its candidates.

// Loads that a thread issues before it waits for any: reading a row of classes is latency-bound.
constexpr int CLASS_BATCH = 8;

struct Anchor {
    int index;
    int segment;
    Cell cell;
    bool has_objectness;
    float objectness;
};

__device__ inline Anchor read_anchor(const Job& job, int segment_index, int index) {
    const Segment& segment = job.segments[segment_index];
    const Cell cell = get_cell(segment, index);
    if (!segment.objectness.channels) return {index, segment_index, cell, false, 1.0f};
    const float stored = read_value(job, segment.objectness, cell);
    return {index, segment_index, cell, true, formulas::activate(stored, job.is_logit)};
}

__device__ inline float compute_score(const Job& job, const Anchor& anchor, float value) {
    const float score = formulas::activate(value, job.is_logit);
    return anchor.has_objectness ? formulas::joint_score(anchor.objectness, score) : score;
}

// Indices beyond the last class read the last class again.
__device__ inline void read_classes(
    const Job& job, const Anchor& anchor, int first, float (&values)[CLASS_BATCH]
) {
    const View scores = job.segments[anchor.segment].scores;
    const char* row = get_address(job, scores, anchor.cell);
    unsigned bits[CLASS_BATCH];
#pragma unroll
    for (int i = 0; i < CLASS_BATCH; i++) {
        const int channel = min(first + i, scores.channels - 1);
        bits[i] = load_bits(row + channel * scores.channel_stride, scores.kind);
    }
#pragma unroll
    for (int i = 0; i < CLASS_BATCH; i++) values[i] = convert_bits(bits[i], scores);
}

// Return the first class with the highest value, which goes to `value`, or -1 if all are invalid.
//
// Without an objectness, each class that passes has a thread of its own, with `own_class` and its
// `value`. Such a thread returns -1 as soon as it finds that another class is the best.
__device__ inline int find_best_class(
    const Job& job, const Anchor& anchor, int own_class, float& value
) {
    const int channels = job.segments[anchor.segment].scores.channels;
    const float own_value = value;
    int best = -1;
    for (int first = 0; first < channels; first += CLASS_BATCH) {
        float values[CLASS_BATCH];
        read_classes(job, anchor, first, values);
#pragma unroll
        for (int i = 0; i < CLASS_BATCH; i++) {
            if (is_invalid_score(job, values[i])) {
                if (anchor.has_objectness && first + i < channels) add_count(job, BAD_CLASSES);
            } else if (best < 0 || values[i] > value) {
                best = first + i;
                value = values[i];
            }
        }
        if (!anchor.has_objectness && best >= 0 && best != own_class && value >= own_value) {
            return -1;
        }
    }
    return best;
}

// Append one class of an anchor if it reaches its threshold or, with `any_label`, the lowest one.
__device__ inline void append_if_passing(
    const Job& job, const Lists& lists, const Anchor& anchor, int channel, float value,
    bool any_label
) {
    const Segment& segment = job.segments[anchor.segment];
    const float score = compute_score(job, anchor, value);
    if (!(score >= job.lower_bounds[anchor.segment].score)) return;
    int label = segment.first_label + channel;
    if (segment.labels.channels) {
        const float stored = read_value(job, segment.labels, anchor.cell);
        if (!(stored >= 0 && stored < job.num_labels - label && stored == floorf(stored))) {
            return add_count(job, is_finite(stored) ? BAD_LABELS : BAD_VALUES);
        }
        label += (int)stored;
    }
    if (any_label || score >= job.score_thresholds[anchor.segment * job.num_labels + label]) {
        append_candidate(job, lists, {score, anchor.index, label});
    }
}

__device__ inline void append_every_class(
    const Job& job, const Lists& lists, const Anchor& anchor, bool counts_invalid
) {
    const View& scores = job.segments[anchor.segment].scores;
    const bool is_probability = anchor.objectness >= 0 && anchor.objectness <= 1;
    const float bound = is_probability ? job.lower_bounds[anchor.segment].classes : MINUS_INFINITY;
    for (int first = 0; first < scores.channels; first += CLASS_BATCH) {
        float values[CLASS_BATCH];
        read_classes(job, anchor, first, values);
        unsigned hits = 0;
#pragma unroll
        for (int i = 0; i < CLASS_BATCH; i++) {
            hits |= unsigned(values[i] >= bound || is_invalid_score(job, values[i])) << i;
        }
        hits &= mask_below(min(CLASS_BATCH, scores.channels - first));
        for (; hits; hits &= hits - 1) {
            const int channel = first + find_lowest_bit(hits);
            const float value = read_value(job, scores, anchor.cell, channel);
            if (!is_invalid_score(job, value)) {
                append_if_passing(job, lists, anchor, channel, value, false);
            } else if (counts_invalid) {
                add_count(job, BAD_CLASSES);
            }
        }
    }
}
