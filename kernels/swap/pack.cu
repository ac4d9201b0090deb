// Drops the zero words of a buffer, and restores them. keel-swap's pack/mod.rs gives the layout.
#include <cstdint>

constexpr uint32_t THREADS = 512, WARPS = THREADS / 32, LOADS = 4;
constexpr uint32_t TILE_QUADS = THREADS * LOADS, TILE_WORDS = 4 * TILE_QUADS;
constexpr uint32_t MASK_BYTES = TILE_WORDS / 8, LINE = 128, COUNTERS = 4096;
constexpr uint32_t NARROW_BITS = 28, NARROW_MASK = (1u << NARROW_BITS) - 1;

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

// Mirrors its namesake in pack/cpu.rs.
struct alignas(8) Entry {
    uint32_t line;
    uint16_t words;
    uint8_t is_narrow;
    uint8_t base_top;

    // The last so many words are spread over the spare bits of the others.
    __device__ uint32_t folded() const { return is_narrow ? words / 8 : 0; }
    __device__ uint32_t base() const { return uint32_t(base_top) << 24; }
    __device__ uint32_t record_bytes() const { return (MASK_BYTES + 4 * (words - folded()) + LINE - 1) / LINE * LINE; }
};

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

// Widens the block's range by a thread's words. Subtracting 1 makes zero the greatest.
__device__ void widen(uint32_t (&range)[2], const uint32_t (&words)[4 * LOADS]) {
    uint32_t least = ~0u, greatest = 0;
#pragma unroll
    for (uint32_t word : words) least = min(least, word - 1), greatest = max(greatest, word);
    for (uint32_t distance = 1; distance < 32; distance *= 2) {
        least = min(least, __shfl_xor_sync(~0u, least, distance));
        greatest = max(greatest, __shfl_xor_sync(~0u, greatest, distance));
    }
    if (threadIdx.x % 32 == 0) atomicMin(&range[0], least), atomicMax(&range[1], greatest);
}

// A word of a record as it is stored.
__device__ uint32_t stored_word(const Record& record, Entry entry, uint32_t index) {
    const uint32_t folded = entry.folded(), stored = entry.words - folded;
    if (index >= stored) return 0;
    const uint32_t word = record.words[index] - entry.base();
    if (index >= 7 * folded) return word;
    return word | (record.words[stored + index / 7] - entry.base()) >> 4 * (index % 7) << NARROW_BITS;
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) pack(const __grid_constant__ Args args) {
    __shared__ Record record;
    __shared__ uint64_t place;
    // One below the least word that is not zero, and the greatest.
    __shared__ uint32_t range[2];
    Counter& counter = counters[args.counter];
    for (uint64_t tile = blockIdx.x * args.tile_step; tile * TILE_QUADS < args.quads; tile += gridDim.x * args.tile_step) {
        uint32_t words[4 * LOADS], mask = 0;
#pragma unroll
        for (uint32_t load = 0; load < LOADS; ++load) {
            const uint64_t at = tile * TILE_QUADS + load * THREADS + threadIdx.x;
            const uint4 quad = at < args.quads ? __ldcs(args.plain + at) : uint4{};
            words[4 * load] = quad.x, words[4 * load + 1] = quad.y, words[4 * load + 2] = quad.z, words[4 * load + 3] = quad.w;
        }
        if (threadIdx.x == 0) range[0] = ~0u, range[1] = 0;
        __syncthreads();
#pragma unroll
        for (uint32_t n = 0; n < 4 * LOADS; ++n) mask |= uint32_t(words[n] != 0) << n;
        widen(range, words);
        const uint2 sums = scan(__popc(mask));
        const bool is_narrow = (range[1] >> 24) - (range[0] >> 24) < 16;
        Entry entry = {0, uint16_t(sums.y), is_narrow, uint8_t(is_narrow ? range[0] >> 24 : 0)};
        if (threadIdx.x == 0) place = args.directory_bytes + atomicAdd(&counter.record_bytes, entry.record_bytes());
        record.masks[threadIdx.x] = uint16_t(mask);
        uint32_t next = sums.x;
#pragma unroll
        for (uint32_t n = 0; n < 4 * LOADS; ++n) {
            if (words[n] != 0) record.words[next++] = words[n];
        }
        __syncthreads();
        if (!args.far) continue;
        entry.line = uint32_t(place / LINE);
        if (threadIdx.x == 0) *packed_at<Entry>(args, 8 * tile) = entry;
        if (threadIdx.x < MASK_BYTES / 16) *packed_at<uint4>(args, place + 16 * threadIdx.x) = record.quads[threadIdx.x];
        for (uint32_t index = threadIdx.x; MASK_BYTES + 4 * index < entry.record_bytes(); index += THREADS) {
            *packed_at<uint32_t>(args, place + MASK_BYTES + 4 * index) = stored_word(record, entry, index);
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
        const Entry entry = *packed_at<Entry>(args, 8 * tile);
        for (uint32_t quad = threadIdx.x; quad < entry.record_bytes() / 16; quad += THREADS) {
            record.quads[quad] = *packed_at<uint4>(args, uint64_t(entry.line) * LINE + 16 * quad);
        }
        __syncthreads();
        for (uint32_t index = threadIdx.x; index < entry.folded(); index += THREADS) {
            uint32_t word = 0;
#pragma unroll
            for (uint32_t n = 0; n < 7; ++n) word |= record.words[7 * index + n] >> NARROW_BITS << 4 * n;
            record.words[entry.words - entry.folded() + index] = word;
        }
        const uint32_t mask = record.masks[threadIdx.x], bits = entry.is_narrow ? NARROW_MASK : ~0u;
        uint32_t next = scan(__popc(mask)).x;
#pragma unroll
        for (uint32_t load = 0; load < LOADS; ++load) {
            uint32_t words[4];
#pragma unroll
            for (uint32_t n = 0; n < 4; ++n) words[n] = mask >> (4 * load + n) & 1 ? (record.words[next++] & bits) + entry.base() : 0;
            const uint64_t at = tile * TILE_QUADS + load * THREADS + threadIdx.x;
            if (at < args.quads) args.plain[at] = {words[0], words[1], words[2], words[3]};
        }
        __syncthreads();
    }
}
