// Makes many small copies between device and pinned memory in one launch.
#include <cstdint>

constexpr uint32_t THREADS = 256, LOADS = 4, MAX_COPIES = 32;

// Mirrors `Leg` in keel-swap's conveyor.rs. Both sides start on 16 bytes and have room for whole quads.
struct Leg {
    uint4* target;
    const uint4* source;
    uint64_t bytes;
};

struct Args {
    Leg legs[MAX_COPIES];
};

extern "C" __global__ void __launch_bounds__(THREADS) copy_batch(const __grid_constant__ Args args) {
    const Leg& leg = args.legs[blockIdx.y];
    const uint64_t first = uint64_t(blockIdx.x) * THREADS * LOADS + threadIdx.x, quads = (leg.bytes + 15) / 16;
    uint4 values[LOADS];
#pragma unroll
    for (uint32_t n = 0; n < LOADS; ++n) {
        if (first + n * THREADS < quads) values[n] = leg.source[first + n * THREADS];
    }
#pragma unroll
    for (uint32_t n = 0; n < LOADS; ++n) {
        if (first + n * THREADS < quads) leg.target[first + n * THREADS] = values[n];
    }
}
