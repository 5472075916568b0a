// Every access by a kernel is checked for bounds, alignment, races and unwritten memory.

#include <cstdlib>
#include <map>

namespace {

constexpr uint16_t SEVERAL = 0xffff;

struct Stamp {
    uint32_t epoch;  // 0: never
    uint16_t thread;
    bool is_atomic;
};

struct History {  // of four bytes
    Stamp write, read;
};

struct Span {
    uintptr_t start, size;
    History* history;  // null where kernels may only read
};

struct Load {
    uint64_t block, thread, code, address, size;
};

enum Access { READ, WRITE, ATOMIC };

std::map<uintptr_t, Span> allocations;
std::vector<Span> lent;  // arrays that callers hold, which may overlap
Span shared, recent[2];
std::vector<Load> loads;
bool traces_loads;

History* new_history(size_t size) { return (History*)calloc(size / 4 + 1, sizeof(History)); }

inline bool holds(const Span& span, uintptr_t address, size_t size) {
    return address - span.start < span.size && address + size <= span.start + span.size;
}

const Span* find_span(uintptr_t address, size_t size) {
    for (const Span& span : lent) {
        if (holds(span, address, size)) return &span;
    }
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    const Span& span = std::prev(after)->second;
    return holds(span, address, size) ? &span : nullptr;
}

inline bool is_concurrent(Stamp stamp, uint32_t since) {
    return stamp.epoch == epoch ? stamp.thread != thread
                                : stamp.epoch >= since && stamp.epoch < block_epoch;
}

inline void record(const Span& span, uintptr_t address, size_t size, Access access, void* code) {
    // Each block has shared memory of its own; global memory is open to the whole launch.
    const bool is_shared = &span == &shared;
    const uint32_t since = is_shared ? block_epoch : launch_epoch;
    History* history = span.history + (address - span.start) / 4;
    if (access != WRITE && history->write.epoch < (is_shared ? block_epoch : 1)) {
        fail("read of memory that nothing has written", code);
    }
    for (History* end = history + (size + 3) / 4; history < end; history++) {
        const bool follows_write = is_concurrent(history->write, since);
        if (follows_write && !(access == ATOMIC && history->write.is_atomic)) {
            fail("race with a write", code);
        }
        const bool follows_read = is_concurrent(history->read, since);
        if (follows_read && access != READ) fail("race with a read", code);
        Stamp& stamp = access == READ ? history->read : history->write;
        if (access == READ ? follows_read : follows_write) stamp.thread = SEVERAL;
        else stamp = {epoch, (uint16_t)thread, access == ATOMIC};
    }
}

__attribute__((noinline)) void check_foreign(
    uintptr_t address, size_t size, size_t alignment, Access access, void* code
) {
    if (address & (alignment - 1)) fail("misaligned access", code);
    if (holds(shared, address, size)) return record(shared, address, size, access, code);
    if (!holds(recent[0], address, size)) {
        std::swap(recent[0], recent[1]);
        if (!holds(recent[0], address, size)) {
            const char* at = (const char*)address;
            const char* constants_end = kernel.shared ? kernel.shared : kernel.module_end;
            const bool is_constant = at >= kernel.module && at < constants_end;
            if (is_constant && access == READ) return;
            const Span* span = find_span(address, size);
            if (!span) fail(access == READ ? "read out of bounds" : "write out of bounds", code);
            recent[0] = *span;
        }
    }
    if (recent[0].history) record(recent[0], address, size, access, code);
    else if (access != READ) fail("write to an input", code);
}

inline void check(const void* pointer, size_t size, size_t alignment, Access access, void* code) {
    const uintptr_t address = (uintptr_t)pointer;
    if (address - (uintptr_t)&own < sizeof own) return;
    check_foreign(address, size, alignment, access, code);
}

}  // namespace
