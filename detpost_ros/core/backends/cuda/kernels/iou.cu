// The IoU of every footprint in `a` with every one in `b`. A block fills one square tile of the
// matrix, so that it computes each sine and cosine once.

__device__ inline Shape read_footprint(const Footprints& boxes, Bytes row) {
    const char* box = boxes.data + row * boxes.row_stride;
    float values[5];
#pragma unroll
    for (int i = 0; i < 5; i++) {
        const unsigned bits = load_bits(box + i * boxes.column_stride, boxes.kind);
        values[i] = convert_bits(bits, boxes.kind, 1, 0);
    }
    return make_rotated_shape(values[0], values[1], values[2], values[3], values[4]);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) fill_iou_matrix(const IouMatrix matrix) {
    __shared__ Shape shapes[2][IOU_TILE];
    const int row_count = matrix.a.count, column_count = matrix.b.count;
    const unsigned tiles_per_row = (column_count + IOU_TILE - 1) / IOU_TILE;
    const Bytes top = blockIdx.x / tiles_per_row * IOU_TILE;
    const Bytes left = blockIdx.x % tiles_per_row * IOU_TILE;
    if (threadIdx.x < 2 * IOU_TILE) {
        const unsigned side = threadIdx.x / IOU_TILE, i = threadIdx.x % IOU_TILE;
        const Footprints boxes = side ? matrix.b : matrix.a;
        const Bytes row = (side ? left : top) + i;
        if (row < boxes.count) shapes[side][i] = read_footprint(boxes, row);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < IOU_TILE * IOU_TILE; i += THREADS) {
        const unsigned row = i / IOU_TILE, column = i % IOU_TILE;
        if (top + row < row_count && left + column < column_count) {
            const float iou = compute_rotated_iou(shapes[0][row], shapes[1][column]);
            matrix.ious[(top + row) * column_count + left + column] = iou;
        }
    }
}
