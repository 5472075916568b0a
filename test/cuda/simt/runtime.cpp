// Runs kernels on the CPU. They are compiled with g++'s sanitizers, whose hooks are defined here
// in place of the sanitizers' own libraries.

#include "threads.h"
#include "memory.h"

#define CALLER __builtin_return_address(0)

extern "C" {

// For the kernels.

unsigned simt_thread() { return thread; }
unsigned simt_block() { return block % grid_width; }
unsigned simt_image() { return block / grid_width; }
unsigned simt_threads() { return threads; }
unsigned simt_blocks() { return grid_width; }
bool simt_barrier(int line, bool flag) {
    arriving_flags |= flag;
    wait(AT_BARRIER, line);
    return barrier_flags;
}
unsigned simt_active_lanes() { return wait(CONVERGING); }
unsigned simt_ballot(unsigned mask, bool flag) {
    return exchange(AT_BALLOT, mask, flag, thread % WARP);
}
unsigned simt_shuffle(unsigned mask, unsigned value, unsigned lane) {
    return exchange(AT_SHUFFLE, mask, value, lane);
}
void simt_atomic(void* address) { check(address, 4, 4, ATOMIC, CALLER); }
void simt_load(const void* address, unsigned size) {
    check(address, size, size, READ, CALLER);
    if (traces_loads) loads.push_back({block, thread, (uintptr_t)CALLER, (uintptr_t)address, size});
}

// g++ merges neighbouring fields into wide accesses that a GPU would not make.
#define HOOKS(size)                                                                          \
    void __tsan_read##size(void* at) { check(at, size, size < 4 ? size : 4, READ, CALLER); } \
    void __tsan_write##size(void* at) { check(at, size, size < 4 ? size : 4, WRITE, CALLER); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16) void __tsan_read_range(void* at, size_t size) {
    check(at, size, 1, READ, CALLER);
}
void __tsan_write_range(void* at, size_t size) { check(at, size, 1, WRITE, CALLER); }
void __tsan_init() {}

#define UNDEFINED(hook, what) \
    void __ubsan_handle_##hook##_abort() { fail(what, CALLER); }
UNDEFINED(out_of_bounds, "index out of bounds")
UNDEFINED(shift_out_of_bounds, "shift out of range")
UNDEFINED(divrem_overflow, "division by zero")
UNDEFINED(add_overflow, "signed overflow")
UNDEFINED(sub_overflow, "signed overflow")
UNDEFINED(mul_overflow, "signed overflow")
UNDEFINED(negate_overflow, "signed overflow")

// For harness.py.

void simt_allocate(uintptr_t start, size_t size) {
    allocations[start] = {start, size, new_history(size)};
}

void simt_free(uintptr_t start) {
    free(allocations[start].history);
    allocations.erase(start);
}

// The host writes: an upload, which kernels may then only read, or a memset. False if it overruns.
bool simt_fill(uintptr_t start, size_t size, bool is_upload) {
    Span* span = const_cast<Span*>(find_span(start, size));
    if (span && is_upload) {
        free(span->history);
        span->history = nullptr;
    } else if (span) {
        std::fill_n(span->history + (start - span->start) / 4, size / 4, History{{1}, {}});
    }
    return span;
}

void simt_lend(uintptr_t start, size_t size, bool is_output) {
    lent.push_back({start, size, is_output ? new_history(size) : nullptr});
}

void simt_end_loans() {
    for (const Span& span : lent) free(span.history);
    lent.clear();
}

// Return the first fault, as "what|offset in the module", or "".
const char* simt_launch(
    const Kernel* launched, const char** arguments, unsigned grid_x, unsigned grid_y,
    unsigned block_size, unsigned order_seed, bool trace
) {
    kernel = *launched;
    for (unsigned i = 0; i < MAX_PARAMETERS && kernel.parameter_sizes[i]; i++) {
        memcpy(own.parameters[i], arguments[i], kernel.parameter_sizes[i]);
    }
    grid_width = grid_x, blocks = grid_x * grid_y;
    arriving_flags = false;
    threads = block_size, seed = order_seed, traces_loads = trace;
    const size_t shared_size = kernel.shared_end - kernel.shared;
    shared = {(uintptr_t)kernel.shared, shared_size, new_history(shared_size)};
    recent[0] = recent[1] = {};
    fault[0] = 0;
    loads.clear();
    run_grid();
    free(shared.history);
    return fault;
}

const Load* simt_loads(size_t* count) {
    *count = loads.size();
    return loads.data();
}
}
