// Candidates pass between kernels as 64-bit keys. No two are equal, so the order in which threads
// append them does not affect the result.

struct Candidate {
    float score;
    int anchor;
    int label;
};

// Map a float's bits to an integer that decreases as the float increases. It is its own inverse.
__device__ inline unsigned reverse_order(unsigned bits) {
    return bits >> 31 ? bits : bits ^ 0x7fffffffu;
}

__device__ inline Key pack_key(const Job& job, const Lists& lists, Candidate candidate) {
    const unsigned pair = lists.by_label ? candidate.label * job.num_anchors + candidate.anchor
                                         : candidate.anchor * job.num_labels + candidate.label;
    // Adding zero turns -0 into +0, with which it ties.
    return (Key)reverse_order(__float_as_uint(candidate.score + 0.0f)) << 32 | pair;
}

__device__ inline Candidate unpack_key(const Job& job, const Lists& lists, Key key) {
    const float score = __uint_as_float(reverse_order(key >> 32));
    const unsigned pair = key, inner = lists.by_label ? job.num_anchors : job.num_labels;
    const int major = pair / inner, minor = pair % inner;
    return {score, lists.by_label ? minor : major, lists.by_label ? major : minor};
}

__device__ inline Key* get_keys(const Lists& lists, int group) {
    return group ? lists.keys + lists.starts[group] : lists.keys;
}

// `grouping` is a `Group`.
__device__ inline int get_group(const Job& job, int grouping, int anchor, int label) {
    return grouping == CLASS      ? label
           : grouping == NUMBERED ? job.class_groups[label]
           : grouping == SEGMENT  ? find_segment(job, anchor)
                                  : 0;
}

__device__ inline void append_candidate(const Job& job, const Lists& lists, Candidate candidate) {
    const int group = get_group(job, lists.group, candidate.anchor, candidate.label);
    // Lanes in the first lane's group share one atomic, which limits contention on the count.
    const unsigned active = __activemask();
    const bool is_in_first_group = group == __shfl_sync(active, group, find_lowest_bit(active));
    const unsigned first_group = __ballot_sync(active, is_in_first_group);
    const unsigned peers = is_in_first_group ? first_group : 1u << get_lane();
    const unsigned leader = find_lowest_bit(peers);
    unsigned first = 0;
    if (get_lane() == leader) first = atomicAdd(&lists.counts[group], (unsigned)__popc(peers));
    first = __shfl_sync(active, first, leader);
    const unsigned index = first + __popc(peers & mask_below(get_lane()));
    get_keys(lists, group)[index] = pack_key(job, lists, candidate);
}
