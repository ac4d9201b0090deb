// Products too small to repay a pass over the factors. They are split in registers instead, into
// TF32 parts, which need no scaling. The blocks of a cluster share the depth of one tile.
#pragma once
#include "hopper.cuh"
#include "shared.cuh"

namespace direct {

constexpr int SIDE = 64, STEP = 32, STAGES = 4, THREADS = 128;
constexpr int CHUNKS = SIDE * STEP / 4;  // of one factor in one stage

// A thread's 4 rows of 8 columns, as the tensor cores order them.
struct Sums {
    float values[2][4][4];
    __device__ float& at(int row, int column) { return values[row / 2][column % 4][row % 2 * 2 + column / 4]; }
    __device__ void add(Sums& other) {
#pragma unroll
        for (int n = 0; n < 32; ++n) at(n / 8, n % 8) += other.at(n / 8, n % 8);
    }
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

    // Four elements of each of four lines.
    __device__ static void load(const float4* stage, int line, int k, float (&values)[4][4]) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const float4 chunk = stage[ALONG_LINES ? place(line + i, k / 4) : place(k + i, line / 4)];
            const float four[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
            for (int j = 0; j < 4; ++j) (ALONG_LINES ? values[i][j] : values[j][i]) = four[j];
        }
    }

    // Which elements a thread takes does not matter, as long as both factors agree.
    __device__ static void split(const float4* stage, int line, int k, uint32_t (&high)[4][4], uint32_t (&low)[4][4]) {
        float values[4][4];
        load(stage, line, k, values);
#pragma unroll
        for (int n = 0; n < 16; ++n) {
            const uint32_t rounded = (__float_as_uint(values[n / 4][n % 4]) + 0x1000) & ~0x1fffu;
            high[n / 4][n % 4] = rounded, low[n / 4][n % 4] = __float_as_uint(values[n / 4][n % 4] - __uint_as_float(rounded));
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

// Calls `work` with each stage of the block's share, while later ones are on their way.
template <typename Left, typename Right, typename Work>
__device__ inline void for_each_stage(const Product& product, const Share& share, float4* shared, Work work) {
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
#pragma unroll 1
    for (int k = share.first_k; k < share.end_k; k += STEP) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(k + (STAGES - 1) * STEP);
        work(stage_of(k));
    }
    __syncthreads();
}

// Adds `cross` to `sums`, and returns whether the whole tile can be vouched for. The survey's
// magnitudes are doubled, and it counts a quarter of each factor's elements in each half of a word.
//
// If no element is below 2^-50, nothing underflows. Otherwise a term loses at most 2^-136 times
// the larger of 1 and its partner, which a sum of 2^25 times all such losses drowns.
__device__ inline bool conclude(const Product& product, const Share& share, float4* shared, Sums& sums, Sums& cross, Survey survey) {
    struct Findings {
        Survey survey;
        float sums, cross, left_nonzeros, right_nonzeros;
    } all = {survey.of_warp(), 0, 0, sum_over_warp(4 * (survey.nonzeros & 0xffff)), sum_over_warp(4 * (survey.nonzeros >> 16))};
#pragma unroll
    for (int n = 0; n < 32; ++n) {
        all.sums += fabsf(sums.at(n / 8, n % 8) += cross.at(n / 8, n % 8)), all.cross += fabsf(cross.at(n / 8, n % 8));
    }
    all.sums = sum_over_warp(all.sums), all.cross = sum_over_warp(all.cross);
    Findings* const of_warp = reinterpret_cast<Findings*>(shared);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = all;
    __syncthreads();
    all = {};
    for (const Findings* each = of_warp; each < of_warp + THREADS / 32; ++each) {
        all.survey.add(each->survey), all.sums += each->sums, all.cross += each->cross;
        all.left_nonzeros += each->left_nonzeros, all.right_nonzeros += each->right_nonzeros;
    }
    const int rows = min(SIDE, product.factors[0].lines - share.top), columns = min(SIDE, product.factors[1].lines - share.left);
    const int depth = share.end_k - share.first_k;
    const float terms = all.left_nonzeros / (rows * depth) * all.right_nonzeros / (columns * depth) * product.depth;
    const float largest = __uint_as_float(all.survey.largest / 2);
    const float least = all.survey.least / 2 < __float_as_uint(0x1p-50f) ? 0x1p-111f * depth * fmaxf(largest, 1.0f) : 0.0f;
    bool is_sound = largest < 0x1p127f && all.sums < 0x1p127f && is_as_exact_as_sgemm(terms, depth, all.sums, all.cross);
#pragma unroll
    for (int n = 0; n < 32; ++n) {
        is_sound &= (share.row + n / 8 >= rows) | (share.column + n % 8 >= columns) | (fabsf(sums.at(n / 8, n % 8)) >= least);
    }
    return __syncthreads_and(is_sound);
}

template <typename Left, typename Right>
__device__ inline void sum(const Product& product, const Share& share, float4* shared, Sums& sums) {
    const int lane = threadIdx.x % 32, right_line = share.column / 32 * 32 + lane / 4 * 4;
    Sums cross = {};
    Survey survey;
    for_each_stage<Left, Right>(product, share, shared, [&](const float4* stage) {
#pragma unroll
        for (int n = 0; n < 2 * CHUNKS / THREADS; ++n) {
            const uint4 chunk = reinterpret_cast<const uint4*>(stage)[n * THREADS + threadIdx.x];
            const uint32_t doubled[] = {2 * chunk.x, 2 * chunk.y, 2 * chunk.z, 2 * chunk.w};
            for (const uint32_t bits : doubled) survey.add({bits, bits - 1, 0});
            survey.nonzeros += min(doubled[n % 4], 1u) << (n < CHUNKS / THREADS ? 0 : 16);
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
            sums.add(high);
        }
    });
    if (conclude(product, share, shared, sums, cross, survey)) return;

    sums = {};
    for_each_stage<Left, Right>(product, share, shared, [&](const float4* stage) {
        Sums slice = {};
#pragma unroll 1
        for (int k = 0; k < STEP; k += 4) {
            float a[4][4], b[2][4][4];
            Left::load(stage, share.row, k, a);
            Right::load(stage + CHUNKS, share.column, k, b[0]), Right::load(stage + CHUNKS, share.column + 4, k, b[1]);
#pragma unroll
            for (int n = 0; n < 128; ++n) {
                const int row = n / 8 % 4, column = n % 8;
                slice.at(row, column) = fmaf(a[row][n / 32], b[column / 4][column % 4][n / 32], slice.at(row, column));
            }
        }
        sums.add(slice);
    });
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
    if (left && right) sum<Staged<true>, Staged<true>>(product, share, stages, sums);
    else if (left) sum<Staged<true>, Staged<false>>(product, share, stages, sums);
    else if (right) sum<Staged<false>, Staged<true>>(product, share, stages, sums);
    else sum<Staged<false>, Staged<false>>(product, share, stages, sums);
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
