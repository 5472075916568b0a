// List: write each candidate's anchor, label and row to host memory, in any order.
extern "C" __global__ void __launch_bounds__(THREADS, 1) list_pairs(const Batch batch) {
    const Job& job = load_job(batch);
    const unsigned pair_count = job.candidates.counts[0], width = job.num_columns + 2;
    const Bytes word_count = (Bytes)min(pair_count, job.row_capacity) * width;
    // One word for each thread, so that a warp's stores to the host are coalesced.
    for (Bytes i = blockIdx.x * THREADS + threadIdx.x; i < word_count; i += gridDim.x * THREADS) {
        const Candidate pair = unpack_key(job, job.candidates, job.candidates.keys[i / width]);
        const unsigned column = i % width;
        if (column < 2) {
            job.results[i] = column ? pair.label : pair.anchor;
        } else {
            job.results[i] = __float_as_uint(read_column(job, pair.anchor, pair.label, column - 2));
        }
    }
    if (blockIdx.x + 1 < gridDim.x) return;
    write_sample(job);
    if (threadIdx.x == 0) job.report->row_count = pair_count;
    if (threadIdx.x < NUM_COUNTERS) {
        job.report->counters[threadIdx.x] = job.state->counters[threadIdx.x];
    }
}
