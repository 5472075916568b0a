// Reading values in place, in their stored dtype.

#define MINUS_INFINITY __uint_as_float(0xff800000u)

__device__ inline bool is_finite(float x) {
    return (__float_as_uint(x) & 0x7f800000u) != 0x7f800000u;
}

__device__ inline bool is_invalid_score(const Job& job, float score) {
    return !((job.counts_minus_infinity ? fabsf(score) : score) <= 3.4028234664e38f);
}

// Of an int64, only the low word is read.
__device__ inline int get_load_size(int kind) {
    return kind == FLOAT32 || kind >= INT32 ? 4 : kind <= BFLOAT16 ? 2 : 1;
}

// cuda_fp16.h needs the toolkit's headers, which a vehicle may lack.
__device__ inline float widen_half(unsigned bits) {
    const unsigned magnitude = (bits & 0x7fffu) << 13;
    const float value = magnitude >= 0x7c00u << 13 ? __uint_as_float(magnitude | 0x7f800000u)
                                                   : __uint_as_float(magnitude) * 0x1p112f;
    return bits & 0x8000u ? -value : value;
}

// Convert the element in the low bits of a word. The higher bits are ignored.
__device__ inline float convert_bits(unsigned bits, int kind, float scale, float zero_point) {
    if (kind == FLOAT32) return __uint_as_float(bits);
    if (kind == FLOAT16) return widen_half(bits);
    if (kind == BFLOAT16) return __uint_as_float(bits << 16);
    if (kind >= INT32) return (float)(int)bits;
    const float stored = kind == INT8 ? (float)(signed char)bits : (float)(unsigned char)bits;
    return (stored - zero_point) * scale;
}

__device__ inline float convert_bits(unsigned bits, const View& view) {
    return convert_bits(bits, view.kind, view.scale, view.zero_point);
}

// Loading is separate from converting, so that a thread can have many loads in flight.
__device__ inline unsigned load_bits(const char* address, int kind) {
    const int size = get_load_size(kind);
    return size == 4   ? __ldg((const unsigned*)address)
           : size == 2 ? __ldg((const unsigned short*)address)
                       : __ldg((const unsigned char*)address);
}

// An anchor's indices in its segment's grid.
struct Cell {
    int i0, i1, i2;
};

__device__ inline Cell get_cell(const Segment& segment, int anchor) {
    const unsigned index = anchor - segment.first_anchor, row = index / segment.size2;
    return {int(row / segment.size1), int(row % segment.size1), int(index % segment.size2)};
}

__device__ inline const char* get_address(const Job& job, const View& view, Cell cell) {
    return job.tensors[view.tensor]
           + (view.offset + cell.i0 * view.stride0 + cell.i1 * view.stride1
              + cell.i2 * view.stride2);
}

__device__ inline float read_value(const Job& job, const View& view, Cell cell, int channel = 0) {
    const char* address = get_address(job, view, cell) + channel * view.channel_stride;
    return convert_bits(load_bits(address, view.kind), view);
}

__device__ inline int find_segment(const Job& job, int anchor) {
    int low = 0, high = job.num_segments - 1;
    while (low < high) {
        const int middle = (low + high + 1) / 2;
        if (job.segments[middle].first_anchor <= anchor) low = middle;
        else high = middle - 1;
    }
    return low;
}
