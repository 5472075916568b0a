// As much of CUDA C++ as the kernels use, for g++. runtime.cpp runs a fiber for each thread.

#define __global__
#define __device__ static
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("simt_shared")))
#define UNCHECKED __attribute__((no_sanitize("thread"), noinline))

extern "C" {
double exp(double), log(double), sin(double), cos(double), atan2(double, double);
// These do not change while a thread runs.
__attribute__((const)) unsigned simt_thread(), simt_block(), simt_threads(), simt_blocks();
__attribute__((const)) unsigned simt_image();
bool simt_barrier(int line, bool flag);
unsigned simt_active_lanes();
unsigned simt_ballot(unsigned mask, bool flag);
unsigned simt_shuffle(unsigned mask, unsigned value, unsigned lane);
void simt_atomic(void* address);
void simt_load(const void* address, unsigned size);
}

struct Index {
    unsigned x, y;
};
#define threadIdx (Index{simt_thread()})
#define blockIdx (Index{simt_block(), simt_image()})
#define blockDim (Index{simt_threads()})
#define gridDim (Index{simt_blocks()})

#define __syncthreads() simt_barrier(__LINE__, false)
#define __syncthreads_or(flag) simt_barrier(__LINE__, flag)
#define __activemask simt_active_lanes
#define __ballot_sync simt_ballot
template <class T>
static T __shfl_sync(unsigned mask, T value, int lane) {
    const unsigned bits = simt_shuffle(mask, __builtin_bit_cast(unsigned, value), lane & 31);
    return __builtin_bit_cast(T, bits);
}
template <class T>
static T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
    const unsigned lane = simt_thread() % 32;
    return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
template <class T>
UNCHECKED static T simt_fetch(const T* address) {
    return *address;
}
template <class T>
__attribute__((always_inline)) static inline T __ldg(const T* address) {
    simt_load(address, sizeof(T));
    return simt_fetch(address);
}

UNCHECKED static unsigned simt_swap(unsigned* address, unsigned value) {
    const unsigned old = *address;
    *address = value;
    return old;
}
#define SIMT_ATOMIC(address, update)              \
    ({                                            \
        unsigned* const simt_at = (address);      \
        simt_atomic(simt_at);                     \
        const unsigned old = simt_fetch(simt_at); \
        simt_swap(simt_at, update);               \
    })
#define atomicAdd(address, value) SIMT_ATOMIC(address, old + (value))
#define atomicOr(address, value) SIMT_ATOMIC(address, old | (value))
#define atomicMax(address, value) SIMT_ATOMIC(address, max(old, value))

template <class T>
static T min(T a, T b) {
    return a < b ? a : b;
}
template <class T>
static T max(T a, T b) {
    return a > b ? a : b;
}
static inline float fminf(float a, float b) { return a < b || b != b ? a : b; }
static inline float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define sqrtf __builtin_sqrtf
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

// What the runtime needs to know of a kernel. Its parameters have become references, since a copy
// for each thread would take most of the time.
extern "C" __attribute__((weak, visibility("hidden"))) char __start_simt_shared[],
    __stop_simt_shared[], __ehdr_start[], _end[];

struct SimtKernel {
    void (*function)();
    char *shared, *shared_end, *module, *module_end;
    unsigned long parameter_sizes[4];
};
template <class... Parameters>
UNCHECKED static SimtKernel simt_describe(void (*kernel)(const Parameters&...)) {
    return {(void (*)())kernel,     __start_simt_shared, __stop_simt_shared, __ehdr_start, _end,
            {sizeof(Parameters)...}};
}
#define SIMT_EXPORT(name)                                                             \
    extern "C" UNCHECKED __attribute__((visibility("default"))) void describe_##name( \
        SimtKernel* kernel                                                            \
    ) {                                                                               \
        const SimtKernel described = simt_describe(name);                             \
        __builtin_memcpy(kernel, &described, sizeof described);                       \
    }
