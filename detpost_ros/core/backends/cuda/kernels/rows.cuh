// An anchor's stored values as one row: see rows.py.

__device__ inline float read_column(const Job& job, int anchor, int label, unsigned column) {
    const int segment_index = find_segment(job, anchor);
    const Segment& segment = job.segments[segment_index];
    const int channel = column == 0 && !segment.labels.channels ? label - segment.first_label : 0;
    const View& view = job.row_views[segment_index * job.num_columns + column];
    return read_value(job, view, get_cell(segment, anchor), channel);
}

// All threads of one block call this.
__device__ inline void write_sample(const Job& job) {
    for (unsigned i = threadIdx.x; i < job.sample_size * job.num_columns; i += THREADS) {
        const int* pair = job.sample + 2 * (i / job.num_columns);
        job.sample_rows[i] = read_column(job, pair[0], pair[1], i % job.num_columns);
    }
}
