// Drops the zero words of a buffer, and restores them. keel-swap's pack/mod.rs gives the layout.
#include <cstdint>

constexpr uint32_t THREADS = 512, WARPS = THREADS / 32, LOADS = 4;
constexpr uint32_t TILE_QUADS = THREADS * LOADS, TILE_WORDS = 4 * TILE_QUADS;
constexpr uint32_t MASK_BYTES = TILE_WORDS / 8, LINE = 128, COUNT_BITS = 16, COUNTERS = 4096;

// Mirrors `Args` in keel-swap's pack/gpu.rs.
struct Args {
    uint4* plain;
    uint64_t quads;
    // The packed bytes below `near_bytes` are at `near`, and the others at their offset from `far`.
    unsigned char* near;
    uint64_t near_bytes;
    unsigned char* far;
    uint64_t directory_bytes;
    // Packing visits every `tile_step`th tile. Without `far` it only measures them.
    uint64_t tile_step;
    uint64_t* record_bytes;
    uint64_t counter;
};

// One for each manager, so that the budget need not hold it. It is zero between launches.
struct Counter {
    unsigned long long record_bytes;
    unsigned int finished_blocks;
};
__device__ Counter counters[COUNTERS];

// A tile's record: 16 mask bits for each thread, and then each thread's non-zero words in turn.
union Record {
    struct {
        uint16_t masks[THREADS];
        uint32_t words[TILE_WORDS];
    };
    uint4 quads[(MASK_BYTES + 4 * TILE_WORDS) / 16];
};

template <typename T>
__device__ T* packed_at(const Args& args, uint64_t offset) {
    return reinterpret_cast<T*>((offset < args.near_bytes ? args.near : args.far) + offset);
}

__device__ uint32_t record_size(uint32_t words) { return (MASK_BYTES + 4 * words + LINE - 1) / LINE * LINE; }

// The sum of `count` over the threads before this one, and over all of them.
__device__ uint2 scan(uint32_t count) {
    __shared__ uint32_t warp_sums[WARPS];
    const uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint32_t through = count;
    for (uint32_t distance = 1; distance < 32; distance *= 2) {
        const uint32_t before = __shfl_up_sync(~0u, through, distance);
        if (lane >= distance) through += before;
    }
    if (lane == 31) warp_sums[warp] = through;
    __syncthreads();
    uint2 sums = {through - count, 0};
    for (uint32_t other = 0; other < WARPS; ++other) {
        if (other < warp) sums.x += warp_sums[other];
        sums.y += warp_sums[other];
    }
    return sums;
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) pack(const __grid_constant__ Args args) {
    __shared__ Record record;
    __shared__ uint64_t place;
    Counter& counter = counters[args.counter];
    for (uint64_t tile = blockIdx.x * args.tile_step; tile * TILE_QUADS < args.quads; tile += gridDim.x * args.tile_step) {
        uint32_t words[4 * LOADS], mask = 0;
#pragma unroll
        for (uint32_t load = 0; load < LOADS; ++load) {
            const uint64_t at = tile * TILE_QUADS + load * THREADS + threadIdx.x;
            const uint4 quad = at < args.quads ? __ldcs(args.plain + at) : uint4{};
            words[4 * load] = quad.x, words[4 * load + 1] = quad.y, words[4 * load + 2] = quad.z, words[4 * load + 3] = quad.w;
        }
#pragma unroll
        for (uint32_t n = 0; n < 4 * LOADS; ++n) mask |= uint32_t(words[n] != 0) << n;
        const uint2 sums = scan(__popc(mask));
        const uint32_t bytes = record_size(sums.y);
        if (threadIdx.x == 0) place = args.directory_bytes + atomicAdd(&counter.record_bytes, bytes);
        record.masks[threadIdx.x] = uint16_t(mask);
        uint32_t next = sums.x;
#pragma unroll
        for (uint32_t n = 0; n < 4 * LOADS; ++n) {
            if (words[n] != 0) record.words[next++] = words[n];
        }
        if (threadIdx.x < (bytes - MASK_BYTES) / 4 - sums.y) record.words[sums.y + threadIdx.x] = 0;
        __syncthreads();
        if (args.far) {
            if (threadIdx.x == 0) *packed_at<uint64_t>(args, 8 * tile) = place << COUNT_BITS | sums.y;
            for (uint32_t quad = threadIdx.x; quad < bytes / 16; quad += THREADS) {
                *packed_at<uint4>(args, place + 16 * quad) = record.quads[quad];
            }
        }
    }
    if (threadIdx.x == 0) {
        __threadfence();
        if (atomicInc(&counter.finished_blocks, gridDim.x - 1) == gridDim.x - 1) {
            __threadfence();
            *args.record_bytes = atomicExch(&counter.record_bytes, 0);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) unpack(const __grid_constant__ Args args) {
    __shared__ Record record;
    for (uint64_t tile = blockIdx.x; tile * TILE_QUADS < args.quads; tile += gridDim.x) {
        const uint64_t entry = *packed_at<uint64_t>(args, 8 * tile), place = entry >> COUNT_BITS;
        const uint32_t quads = record_size(uint32_t(entry) & ((1u << COUNT_BITS) - 1)) / 16;
        for (uint32_t quad = threadIdx.x; quad < quads; quad += THREADS) {
            record.quads[quad] = *packed_at<uint4>(args, place + 16 * quad);
        }
        __syncthreads();
        const uint32_t mask = record.masks[threadIdx.x];
        uint32_t next = scan(__popc(mask)).x;
#pragma unroll
        for (uint32_t load = 0; load < LOADS; ++load) {
            uint32_t words[4];
#pragma unroll
            for (uint32_t n = 0; n < 4; ++n) words[n] = mask >> (4 * load + n) & 1 ? record.words[next++] : 0;
            const uint64_t at = tile * TILE_QUADS + load * THREADS + threadIdx.x;
            if (at < args.quads) args.plain[at] = {words[0], words[1], words[2], words[3]};
        }
        __syncthreads();
    }
}
