// What the kernels of a split product share. The structs mirror those in product/split.rs.
#pragma once
#include <cuda_fp16.h>

#include <cstdint>

// A *line* is a row of the left factor or a column of the right one. Its elements are scaled by
// a power of two that puts the largest just below 2^15, and then stored as high + low / 2^11.
constexpr int TILE = 128;   // lines
constexpr int DEPTH = 64;   // elements of each line in a block
constexpr int SURVEY_DEPTH = 512;
constexpr int HALF_BLOCK_BYTES = TILE * DEPTH * 2;
constexpr int BLOCK_BYTES = 2 * HALF_BLOCK_BYTES;  // the high parts, then the low ones
constexpr int TOP_EXPONENT = 14;
constexpr float LOW_SCALE = 2048.0f;

// A line's note is four times the exponent that undoes its scaling, plus these flags.
constexpr int HAS_NONZERO = 1;
constexpr int HAS_TINY = 2;  // an element so far below the largest that it lost bits

struct Factor {
    const float* start;
    int64_t line_stride, depth_stride;  // one of them is 1
    int32_t lines, padded_lines;
    unsigned char* blocks;  // by tile, then along the lines; laid out as shared memory wants them
    uint2* surveys;         // the largest magnitude and the smallest nonzero one less 1, as bits
    int32_t* notes;
};

struct Product {
    Factor factors[2];
    float* target;
    int64_t target_stride;
    unsigned char* unsound;  // for each 16 rows of each tile: the plain kernel must compute them
    int32_t depth;
    float alpha, beta;
};

__device__ inline int blocks_of(const Product& product) { return (product.depth + DEPTH - 1) / DEPTH; }

__device__ inline void await_predecessor() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// Exact unless the result is subnormal. The exponent may be up to twice the type's range.
__device__ inline float times_two_to(float value, int exponent) {
    const int first = exponent >> 1;
    return value * __int_as_float((first + 127) << 23) * __int_as_float((exponent - first + 127) << 23);
}

__device__ inline float blended(const Product& product, float result, float old) {
    return product.beta == 0.0f ? product.alpha * result : fmaf(product.alpha, result, product.beta * old);
}
