// Overlaps: compare each box of the window with the better ones, on all multiprocessors.
//
// A block takes a tile of NMS_TILE boxes (the rows) and as many better ones (the columns). It first
// lists the pairs whose bounds intersect, so that its threads share the IoUs evenly. Columns from
// the window give bits in `Job::overlaps`; survivors of earlier windows give `Job::max_ious`.

constexpr unsigned COLUMNS_PER_THREAD = NMS_TILE * NMS_TILE / THREADS;
static_assert(NMS_TILE == 8 * sizeof(Mask) && COLUMNS_PER_THREAD <= 32, "a bit for each column");

__device__ inline unsigned count_tiles(unsigned box_count) {
    return (box_count + NMS_TILE - 1) / NMS_TILE;
}

// Return the first mask of a box. That for the tile of columns t, up to its own, is [t * NMS_TILE].
__device__ inline Mask* get_overlap_row(const Job& job, unsigned index) {
    const unsigned tile = index / NMS_TILE;
    return job.overlaps + tile * (tile + 1) / 2 * NMS_TILE + index % NMS_TILE;
}

__device__ inline bool are_too_near(const Shape& a, const Shape& b, float nms_distance) {
    return BOX_FORMAT != UPRIGHT_2D && formulas::is_nearer(a.x - b.x, a.y - b.y, nms_distance);
}

// False only where `compute_iou` is 0, or the boxes are in different groups.
__device__ inline bool may_suppress(
    const Shape& a, const Shape& b, float pixel_offset, float nms_distance
) {
    const float width = fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1) + pixel_offset;
    const float height = fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1) + pixel_offset;
    const bool are_near = ((width >= 0) & (height >= 0)) | are_too_near(a, b, nms_distance);
    return are_near & (a.nms_group == b.nms_group);
}

// Centres that are nearer than `nms_distance` give 2, which exceeds any threshold.
__device__ inline float compute_iou(const Job& job, const Shape& box, const Shape& better) {
    if (are_too_near(box, better, job.nms_distance)) return 2;
    if (BOX_FORMAT != UPRIGHT_2D) return compute_rotated_iou(box, better);
    return formulas::upright_iou(
        box.x1, box.y1, box.x2, box.y2, better.x1, better.y1, better.x2, better.y2, job.pixel_offset
    );
}

__device__ inline bool is_adaptive(const Job& job) { return job.nms_eta < 1; }

extern "C" __global__ void __launch_bounds__(THREADS, 3) find_overlaps(const Batch batch) {
    __shared__ Shape shapes[2][NMS_TILE];  // rows, columns
    __shared__ unsigned pairs[NMS_TILE * NMS_TILE], pair_count, mask_halves[NMS_TILE][2];
    const Job& job = load_job(batch);
    const unsigned box_count = get_window_count(job, batch);
    const unsigned survivor_count = job.state->survivor_count;
    const unsigned row_tiles = count_tiles(box_count), triangle = row_tiles * (row_tiles + 1) / 2;
    const unsigned tile_count = triangle + row_tiles * count_tiles(survivor_count);

    for (unsigned tile = blockIdx.x; tile < tile_count; tile += gridDim.x) {
        const bool is_in_window = tile < triangle;
        const unsigned row_tile =
            is_in_window ? unsigned((sqrtf(8 * tile + 1) - 1) / 2) : (tile - triangle) % row_tiles;
        const unsigned column_tile =
            is_in_window ? tile - row_tile * (row_tile + 1) / 2 : (tile - triangle) / row_tiles;
        const unsigned row = threadIdx.x % NMS_TILE, part = threadIdx.x / NMS_TILE;
        if (part < 2) {
            const bool is_survivor = part == 1 && !is_in_window;
            const unsigned index = (part ? column_tile : row_tile) * NMS_TILE + row;
            if (index < (is_survivor ? survivor_count : box_count)) {
                shapes[part][row] = (is_survivor ? job.survivors : job.shapes)[index];
            } else {
                shapes[part][row] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -1};
            }
        }
        if (part == 0) mask_halves[row][0] = mask_halves[row][1] = 0;
        if (threadIdx.x == 0) pair_count = 0;
        __syncthreads();

        const Shape box = shapes[0][row];
        const unsigned first_column = part * COLUMNS_PER_THREAD;
        unsigned columns = 0;
        if (box.nms_group >= 0) {
            const float pixel_offset = job.pixel_offset, nms_distance = job.nms_distance;
#pragma unroll
            for (unsigned i = 0; i < COLUMNS_PER_THREAD; i++) {
                const Shape& better = shapes[1][first_column + i];
                columns |= unsigned(may_suppress(box, better, pixel_offset, nms_distance)) << i;
            }
        }
        if (is_in_window && row_tile == column_tile) {
            columns &= mask_below(min(row - min(row, first_column), COLUMNS_PER_THREAD));
        }
        unsigned next = columns ? atomicAdd(&pair_count, (unsigned)__popc(columns)) : 0;
        for (; columns; columns &= columns - 1) {
            pairs[next++] = row * NMS_TILE + first_column + find_lowest_bit(columns);
        }
        __syncthreads();

        for (unsigned i = threadIdx.x; i < pair_count; i += THREADS) {
            const unsigned pair_row = pairs[i] / NMS_TILE, column = pairs[i] % NMS_TILE;
            const float iou = compute_iou(job, shapes[0][pair_row], shapes[1][column]);
            // The threshold of adaptive NMS is not known until the better boxes are decided.
            if (!(iou > (is_adaptive(job) ? 0 : shapes[0][pair_row].nms_threshold))) continue;
            if (is_in_window) atomicOr(&mask_halves[pair_row][column / 32], 1u << column % 32);
            else atomicMax(&job.max_ious[row_tile * NMS_TILE + pair_row], __float_as_uint(iou));
        }
        __syncthreads();

        if (is_in_window && part == 0) {
            const Mask mask = (Mask)mask_halves[row][1] << 32 | mask_halves[row][0];
            get_overlap_row(job, row_tile * NMS_TILE + row)[column_tile * NMS_TILE] = mask;
        }
    }
}
