// Products too small to repay a pass over the factors. They are split in registers instead, into
// TF32 parts, which need no scaling. The blocks of a cluster share the depth of one tile.
#pragma once
#include <initializer_list>

#include "hopper.cuh"
#include "prepare.cuh"

namespace direct {

constexpr int SIDE = 64, STEP = 32, STAGES = 4, THREADS = 128;
constexpr int CHUNKS = SIDE * STEP / 4;  // of one factor in one stage

// A thread's 4 rows of 8 columns, as the tensor cores order them.
struct Sums {
    float values[2][4][4];
    __device__ float& at(int row, int column) { return values[row / 2][column % 4][row % 2 * 2 + column / 4]; }
};

// A stage keeps a factor's own layout, in chunks of 4 elements, swizzled against bank conflicts.
template <bool ALONG_LINES>
struct Staged {
    static constexpr int WIDTH = (ALONG_LINES ? STEP : SIDE) / 4;

    __device__ static int place(int row, int chunk) { return row * WIDTH + (chunk ^ (ALONG_LINES ? row & 4 : row / 2 & 6)); }

    __device__ static void fetch(float4* stage, const Factor& factor, int first_line, int first_k, int end_k) {
        const int row = threadIdx.x / WIDTH, chunk = threadIdx.x % WIDTH;
        const int top = (ALONG_LINES ? first_line : first_k) + row, left = (ALONG_LINES ? first_k : first_line) + 4 * chunk;
        const int rows = (ALONG_LINES ? factor.lines : end_k) - top;
        const int bytes = 4 * max(0, min(4, (ALONG_LINES ? end_k : factor.lines) - left));
        const int64_t stride = ALONG_LINES ? factor.line_stride : factor.depth_stride;
        const float* source = factor.start + top * stride + left;
#pragma unroll
        for (int down = 0; down < CHUNKS / WIDTH; down += THREADS / WIDTH) {
            const uint32_t target = __cvta_generic_to_shared(stage + place(row + down, chunk));
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source + down * stride), "r"(down < rows ? bytes : 0) : "memory");
        }
    }

    // Four elements of each of four lines. Which four does not matter, if both factors agree.
    __device__ static void split(const float4* stage, int line, int k, uint32_t (&high)[4][4], uint32_t (&low)[4][4]) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const float4 chunk = stage[ALONG_LINES ? place(line + i, k / 4) : place(k + i, line / 4)];
            const float values[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                const uint32_t rounded = (__float_as_uint(values[j]) + 0x1000) & ~0x1fffu;
                (ALONG_LINES ? high[i][j] : high[j][i]) = rounded;
                (ALONG_LINES ? low[i][j] : low[j][i]) = __float_as_uint(values[j] - __uint_as_float(rounded));
            }
        }
    }
};

__device__ inline void add_products(Sums& sums, const uint32_t (&a)[4][4], const uint32_t (&b)[4][4], int k) {
#pragma unroll
    for (int n = 0; n < 8; ++n) {
        float(&c)[4] = sums.values[n / 4][n % 4];
        const int row = n / 4 * 2;
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[row][k]), "r"(a[row + 1][k]), "r"(a[row][k + 1]), "r"(a[row + 1][k + 1]), "r"(b[n % 4][k]), "r"(b[n % 4][k + 1]));
    }
}

// A block's share of a product, and a thread's place in the tile.
struct Share {
    int top, left, first_k, end_k, row, column;
};

// Returns the survey of the elements that this thread fetched, as bits times 2.
template <bool LEFT_ALONG_LINES, bool RIGHT_ALONG_LINES>
__device__ inline uint2 sum_on_tensor_cores(const Product& product, const Share& share, float4* shared, Sums& sums) {
    using Left = Staged<LEFT_ALONG_LINES>;
    using Right = Staged<RIGHT_ALONG_LINES>;
    const auto stage_of = [&](int k) { return shared + unsigned(k) / STEP % STAGES * 2 * CHUNKS; };
    const auto fetch = [&](int k) {
        if (k < share.end_k) {
            Left::fetch(stage_of(k), product.factors[0], share.top, k, share.end_k);
            Right::fetch(stage_of(k) + CHUNKS, product.factors[1], share.left, k, share.end_k);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
#pragma unroll 1
    for (int ahead = 0; ahead < STAGES - 1; ++ahead) fetch(share.first_k + ahead * STEP);
    const int lane = threadIdx.x % 32, right_line = share.column / 32 * 32 + lane / 4 * 4;
    Sums cross = {};
    uint2 survey = {0, ~0u};
#pragma unroll 1
    for (int k = share.first_k; k < share.end_k; k += STEP) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(k + (STAGES - 1) * STEP);
        const float4* stage = stage_of(k);
#pragma unroll
        for (int n = 0; n < 2 * CHUNKS; n += THREADS) {
            const uint4 chunk = reinterpret_cast<const uint4*>(stage)[n + threadIdx.x];
            for (const uint32_t bits : {chunk.x, chunk.y, chunk.z, chunk.w}) survey = merged(survey, {2 * bits, 2 * bits - 1});
        }
#pragma unroll
        for (int slice = 0; slice < STEP; slice += 16) {
            uint32_t a_high[4][4], a_low[4][4], b_high[4][4], b_low[4][4];
            Left::split(stage, share.row, slice + lane % 4 * 4, a_high, a_low);
            Right::split(stage + CHUNKS, right_line, slice + lane % 4 * 4, b_high, b_low);
            Sums high = {};
#pragma unroll
            for (int pair = 0; pair < 4; pair += 2) {
                add_products(high, a_high, b_high, pair);
                add_products(cross, a_high, b_low, pair), add_products(cross, a_low, b_high, pair);
            }
#pragma unroll
            for (int n = 0; n < 32; ++n) sums.at(n / 8, n % 8) += high.at(n / 8, n % 8);
        }
    }
#pragma unroll
    for (int n = 0; n < 32; ++n) sums.at(n / 8, n % 8) += cross.at(n / 8, n % 8);
    return survey;
}

// Whether no sum of the tile met the ends of the type's range.
//
// If no element is below 2^-50, nothing underflows. Otherwise a term loses at most 2^-136 times
// the larger of 1 and its partner, which a sum of 2^25 times all such losses drowns.
__device__ inline bool is_sound(const Product& product, const Share& share, float4* shared, Sums& sums, uint2 survey) {
    uint2* const of_warp = reinterpret_cast<uint2*>(shared + STAGES * 2 * CHUNKS);
    of_warp[threadIdx.x / 32] = {__reduce_max_sync(~0u, survey.x), __reduce_min_sync(~0u, survey.y)};
    __syncthreads();
    for (int warp = 0; warp < THREADS / 32; ++warp) survey = merged(survey, of_warp[warp]);
    const float largest = __uint_as_float(survey.x / 2);
    const float least = survey.y / 2 < __float_as_uint(0x1p-50f) ? 0x1p-111f * product.depth * fmaxf(largest, 1.0f) : 0.0f;
    bool is_sound = largest < 0x1p127f;
#pragma unroll
    for (int n = 0; n < 32; ++n) {
        const float size = fabsf(sums.at(n / 8, n % 8));
        const bool is_outside = share.top + share.row + n / 8 >= product.factors[0].lines || share.left + share.column + n % 8 >= product.factors[1].lines;
        is_sound &= is_outside || (size >= least && size < 0x1p127f);
    }
    return __syncthreads_and(is_sound);
}

__device__ inline void sum_plainly(const Product& product, const Share& share, Sums& sums) {
    sums = {};
    for (int k = share.first_k; k < share.end_k; ++k) {
#pragma unroll
        for (int n = 0; n < 32; ++n) {
            const float a = element(product.factors[0], share.end_k, share.top + share.row + n / 8, k);
            const float b = element(product.factors[1], share.end_k, share.left + share.column + n % 8, k);
            sums.at(n / 8, n % 8) = fmaf(a, b, sums.at(n / 8, n % 8));
        }
    }
}

// Each block adds up some rows of all the cluster's tiles, in a fixed order.
template <int PARTS>
__device__ inline void store(const Product& product, const Share& share, float4* shared, Sums& sums) {
    constexpr int PITCH = SIDE / 4 + 1, ROUNDS = SIDE * SIDE / 4 / THREADS / PARTS;
#pragma unroll
    for (int n = 0; n < 32; n += 4) {
        const int row = n / 8, column = n % 8;
        shared[(share.row + row) * PITCH + (share.column + column) / 4] = {sums.at(row, column), sums.at(row, column + 1), sums.at(row, column + 2), sums.at(row, column + 3)};
    }
    const int chunk = threadIdx.x % 16, first_row = blockIdx.x % PARTS * (SIDE / PARTS) + threadIdx.x / 16;
    const int columns = product.factors[1].lines - share.left - 4 * chunk, rows = product.factors[0].lines - share.top - first_row;
    float* const first = product.target + (share.top + first_row) * product.target_stride + share.left + 4 * chunk;
    float old[ROUNDS][4] = {};
#pragma unroll
    for (int n = 0; n < 4 * ROUNDS; ++n) {
        if (product.beta != 0.0f && n / 4 * 8 < rows && n % 4 < columns) old[n / 4][n % 4] = first[n / 4 * 8 * product.target_stride + n % 4];
    }
    PARTS > 1 ? cluster_sync() : __syncthreads();
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        float total[4] = {};
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            const float4* ours = shared + (first_row + 8 * round) * PITCH + chunk;
            const float4 theirs = PARTS > 1 ? *static_cast<const float4*>(__cluster_map_shared_rank(ours, part)) : *ours;
            total[0] += theirs.x, total[1] += theirs.y, total[2] += theirs.z, total[3] += theirs.w;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) total[i] = blended(product, total[i], old[round][i]);
        float* const place = first + 8 * round * product.target_stride;
        if (8 * round >= rows) continue;
        if (columns >= 4 && reinterpret_cast<uintptr_t>(place) % 16 == 0) {
            __stwb(reinterpret_cast<float4*>(place), {total[0], total[1], total[2], total[3]});
        } else {
#pragma unroll
            for (int i = 0; i < 4; ++i) if (i < columns) place[i] = total[i];
        }
    }
    // No block may end while another can still reach its shared memory.
    if (PARTS > 1) cluster_sync();
}

// The factors' starts and strides are multiples of 16 bytes.
template <int PARTS>
__device__ inline void multiply(const Product& product) {
    extern __shared__ float4 stages[];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, length = (product.depth + PARTS * STEP - 1) / (PARTS * STEP) * STEP;
    const int first_k = blockIdx.x % PARTS * length;
    const Share share = {int(blockIdx.x / PARTS) * SIDE, int(blockIdx.y) * SIDE, first_k, min(first_k + length, product.depth), warp / 2 * 32 + lane / 4 * 4, warp % 2 * 32 + lane % 4 * 8};
    const bool left = product.factors[0].depth_stride == 1, right = product.factors[1].depth_stride == 1;
    Sums sums = {};
    await_predecessor();
    const uint2 survey = left && right ? sum_on_tensor_cores<true, true>(product, share, stages, sums)
                         : left        ? sum_on_tensor_cores<true, false>(product, share, stages, sums)
                         : right       ? sum_on_tensor_cores<false, true>(product, share, stages, sums)
                                       : sum_on_tensor_cores<false, false>(product, share, stages, sums);
    if (!is_sound(product, share, stages, sums, survey)) sum_plainly(product, share, sums);
    store<PARTS>(product, share, stages, sums);
}

}  // namespace direct

#define MULTIPLY_DIRECTLY(parts, ...)                                                              \
    extern "C" __global__ void __VA_ARGS__ __launch_bounds__(direct::THREADS, 2) multiply_directly_##parts(const __grid_constant__ Product product) { \
        direct::multiply<parts>(product);                                                          \
    }
MULTIPLY_DIRECTLY(1, )
MULTIPLY_DIRECTLY(2, __cluster_dims__(2))
MULTIPLY_DIRECTLY(4, __cluster_dims__(4))
