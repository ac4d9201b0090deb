// The rows that the tensor cores could not vouch for, in plain f32 from the original factors.
#pragma once
#include "prepare.cuh"

// A block takes half a tile at a time, and a thread 4 rows of 8 columns.
extern "C" __global__ void __launch_bounds__(256) multiply_plainly(const __grid_constant__ Product product) {
    constexpr int STEP = 16, HEIGHT = TILE / 2;
    __shared__ alignas(16) float left[STEP][HEIGHT + 4], right[STEP][TILE + 4];
    await_predecessor();
    const Factor &a = product.factors[0], &b = product.factors[1];
    const int across = b.padded_lines / TILE, halves = a.padded_lines / HEIGHT * across;
    const int x = threadIdx.x % 16 * 4, y = threadIdx.x / 16 * 4;
    for (int half = blockIdx.x; half < halves; half += gridDim.x) {
        const uint32_t unsound = reinterpret_cast<const uint32_t*>(product.unsound)[half];
        if (!unsound) continue;
        const int top = half / 2 / across * TILE + half % 2 * HEIGHT, first_column = half / 2 % across * TILE;
        const auto fetch = [&](const Factor& factor, auto& staged, int lines, int first_line, int first_k) {
#pragma unroll
            for (int n = threadIdx.x; n < STEP * lines; n += 256) {
                const int line = factor.depth_stride == 1 ? n / STEP : n % lines, k = factor.depth_stride == 1 ? n % STEP : n / lines;
                staged[k][line] = element(factor, product.depth, first_line + line, first_k + k);
            }
        };
        float sums[4][8] = {}, slice[4][8] = {};
        for (int first_k = 0; first_k < product.depth; first_k += STEP) {
            __syncthreads();
            fetch(a, left, HEIGHT, top, first_k), fetch(b, right, TILE, first_column, first_k);
            __syncthreads();
#pragma unroll
            for (int k = 0; k < STEP; ++k) {
#pragma unroll
                for (int n = 0; n < 32; ++n) slice[n / 8][n % 8] = fmaf(left[k][y + n / 8], right[k][x + n % 4 + n / 4 % 2 * 64], slice[n / 8][n % 8]);
            }
            // SGEMM may cut a long sum into slices, which makes it more exact.
            if ((first_k + STEP) % 128 != 0 && first_k + STEP < product.depth) continue;
#pragma unroll
            for (int n = 0; n < 32; ++n) sums[n / 8][n % 8] += slice[n / 8][n % 8], slice[n / 8][n % 8] = 0;
        }
        if (!(unsound >> y / 16 * 8 & 1)) continue;
#pragma unroll
        for (int n = 0; n < 32; ++n) {
            const int row = top + y + n / 8, column = first_column + x + n % 4 + n / 4 % 2 * 64;
            if (row >= a.lines || column >= b.lines) continue;
            float* place = product.target + row * product.target_stride + column;
            *place = blended(product, sums[n / 8][n % 8], product.beta == 0.0f ? 0.0f : *place);
        }
    }
}
