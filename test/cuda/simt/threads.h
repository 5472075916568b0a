// A fiber for each thread. Blocks run one after another, and so do warps between barriers; a seed
// shuffles the order of blocks, warps and lanes.

#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr unsigned MAX_THREADS = 1024, WARP = 32, MAX_PARAMETERS = 4;
constexpr size_t STACK = (32 << 10) + 320;  // not a power of two, to spread over the cache's sets

struct Kernel {
    void (*function)(void*, void*, void*, void*);
    char *shared, *shared_end, *module, *module_end;
    unsigned long parameter_sizes[MAX_PARAMETERS];
} kernel;

// Memory that threads may use unchecked.
struct {
    alignas(64) char parameters[MAX_PARAMETERS][4096];
    alignas(64) char stacks[MAX_THREADS][STACK];
} own;

enum State { DONE, AT_BARRIER, AT_BALLOT, AT_SHUFFLE, CONVERGING };

struct Fiber {
    void* context[5];
    State state;
    unsigned line, mask, value, source_lane, result;
} fibers[MAX_THREADS], host;

unsigned thread, block, threads, blocks, grid_width, seed;  // `block` counts through the grid
bool arriving_flags,
    barrier_flags;  // of `__syncthreads_or`: the next barrier's, and the last one's
std::minstd_rand dice;
char fault[256];
bool fibers_are_fresh;

// Counts barriers and blocks: accesses in different epochs of one block are ordered.
uint32_t epoch = 1, block_epoch, launch_epoch;

std::vector<unsigned> block_order, warp_order, lane_order;
unsigned blocks_done, warps_done, ready[WARP], num_ready;

std::vector<unsigned> order_of(unsigned size) {
    std::vector<unsigned> order(size);
    std::iota(order.begin(), order.end(), 0);
    if (seed == 1) std::reverse(order.begin(), order.end());
    if (seed > 1) std::shuffle(order.begin(), order.end(), dice);
    return order;
}

// GCC's own setjmp saves no signal mask, so a switch needs no system call as swapcontext's does.
[[noreturn]] __attribute__((noinline)) void resume(Fiber& fiber) {
    __builtin_longjmp(fiber.context, 1);
}

[[noreturn]] void fail(const char* what, void* code = nullptr) {
    const long offset = code ? (char*)code - kernel.module - 1 : 0;
    snprintf(fault, sizeof fault, "%s (block %u, thread %u)|%lx", what, block, thread, offset);
    fibers_are_fresh = false;
    resume(host);
}

void release(unsigned warp, unsigned mask) {
    for (unsigned lane : lane_order) {
        if (mask >> lane & 1) ready[num_ready++] = warp * WARP + lane;
    }
}

// Complete one operation of the warp, if its lanes wait in any.
bool advance_warp(unsigned warp) {
    Fiber* lanes = fibers + warp * WARP;
    unsigned converging = 0, exchanging = 0;
    for (unsigned lane = 0; lane < WARP; lane++) {
        const State state = lanes[lane].state;
        converging |= unsigned(state == CONVERGING) << lane;
        exchanging |= unsigned(state == AT_BALLOT || state == AT_SHUFFLE) << lane;
    }
    for (unsigned left = exchanging; left;) {
        const Fiber first = lanes[__builtin_ctz(left)];
        unsigned present = 0, flags = 0;
        for (unsigned lane = 0; lane < WARP; lane++) {
            if (lanes[lane].state != first.state || lanes[lane].mask != first.mask) continue;
            present |= 1u << lane;
            flags |= unsigned(lanes[lane].value != 0) << lane;
        }
        left &= ~present;
        if (present != first.mask) continue;
        for (unsigned bits = present; bits; bits &= bits - 1) {
            Fiber& fiber = lanes[__builtin_ctz(bits)];
            fiber.result = first.state == AT_BALLOT ? flags : lanes[fiber.source_lane].value;
        }
        release(warp, present);
        return true;
    }
    if (converging) {
        // Hardware promises no particular set of active lanes.
        if (seed > 1 && dice() % 2) converging &= dice() | (converging & -converging);
        for (unsigned bits = converging; bits; bits &= bits - 1) {
            lanes[__builtin_ctz(bits)].result = converging;
        }
        release(warp, converging);
        return true;
    }
    if (exchanging) fail("some lanes never reach a warp operation");
    return false;
}

// Return false after the last block.
bool advance_block() {
    for (unsigned i = 1; i < threads; i++) {
        if (fibers[i].state != fibers[0].state || fibers[i].line != fibers[0].line) {
            fail("some threads never reach a barrier");
        }
    }
    epoch++;
    barrier_flags = arriving_flags, arriving_flags = false;
    warps_done = 0;
    if (seed > 1) std::shuffle(warp_order.begin(), warp_order.end(), dice);
    if (fibers[0].state == AT_BARRIER) return true;
    if (blocks_done == blocks) return false;
    block = block_order[blocks_done++];
    block_epoch = epoch;
    return true;
}

Fiber& next_fiber() {
    if (!num_ready && !(warps_done && advance_warp(warp_order[warps_done - 1]))) {
        if (warps_done == warp_order.size() && !advance_block()) return host;
        release(warp_order[warps_done++], ~0u);
    }
    thread = ready[--num_ready];
    return fibers[thread];
}

__attribute__((noinline)) unsigned wait(State state, unsigned line = 0) {
    Fiber& fiber = fibers[thread];
    fiber.state = state;
    fiber.line = line;
    if (!__builtin_setjmp(fiber.context)) resume(next_fiber());
    return fibers[thread].result;
}

void run_fiber() {
    if (!__builtin_setjmp(fibers[thread].context)) resume(host);
    for (;;) {
        kernel.function(own.parameters[0], own.parameters[1], own.parameters[2], own.parameters[3]);
        wait(DONE);
    }
}

__attribute__((noinline)) void start_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {own.stacks[thread], 0, STACK};
    makecontext(&context, run_fiber, 0);
    if (!__builtin_setjmp(host.context)) setcontext(&context);
}

__attribute__((noinline)) void run_grid() {
    if (!fibers_are_fresh) {
        for (thread = 0; thread < MAX_THREADS; thread++) start_fiber();
        fibers_are_fresh = true;
    }
    dice.seed(seed + 1);
    block_order = order_of(blocks);
    warp_order = order_of(threads / WARP);
    lane_order = order_of(WARP);
    std::reverse(lane_order.begin(), lane_order.end());  // `ready` is a stack
    for (unsigned i = 0; i < threads; i++) fibers[i].state = DONE, fibers[i].line = 0;
    num_ready = blocks_done = 0;
    launch_epoch = epoch + 1;
    advance_block();
    if (!__builtin_setjmp(host.context)) resume(next_fiber());
}

unsigned exchange(State operation, unsigned mask, unsigned value, unsigned source_lane) {
    if (!(mask >> thread % WARP & 1) || !(mask >> source_lane & 1)) {
        fail("a warp operation names a lane outside its mask");
    }
    fibers[thread].mask = mask;
    fibers[thread].value = value;
    fibers[thread].source_lane = source_lane;
    return wait(operation);
}

}  // namespace
