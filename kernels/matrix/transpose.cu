// Transposing, and the triangles of a matrix.
#include "packs.cuh"

// The numbers of `Region` in transpose.rs: the part of the target that is written.
enum Region { EVERYTHING, ABOVE_DIAGONAL, BELOW_DIAGONAL };

// Mirrors `Job` and `Args` in transpose.rs. The shape is the target's; a null source is all zeros.
struct TransposeArgs {
    Rows target, source;
    int64_t rows, cols;
    double alpha, beta;
    int64_t region;
    // Tiles start this far before the matrix, so that both sides move in whole sectors.
    int64_t row_lead, column_lead;
    Divisor tiles_across;
};

// A block takes a tile of HEIGHT x WIDTH elements of the target. WHOLE tiles need no tests.
template <typename T, int HEIGHT, int WIDTH, bool WHOLE>
__device__ __forceinline__ void transpose_tile(const TransposeArgs& args, T (*tile)[HEIGHT + 1], int64_t top,
                                               int64_t left) {
    constexpr int COUNT = HEIGHT * WIDTH / THREADS;
    const int first_row = int(max(-top, int64_t(0))), end_row = int(min(args.rows - top, int64_t(HEIGHT)));
    const int first_column = int(max(-left, int64_t(0))), end_column = int(min(args.cols - left, int64_t(WIDTH)));
    const int diagonal = int(max(int64_t(-4096), min(top - left, int64_t(4096))));
    const auto wanted = [&](int row, int column) {
        const int above = column - row - diagonal;
        return WHOLE || (row >= first_row && row < end_row && column >= first_column && column < end_column &&
                         (args.region == EVERYTHING || (args.region == ABOVE_DIAGONAL ? above > 0 : above < 0)));
    };

    T values[COUNT];
    const T* source = args.source.row<T>(left + threadIdx.x / HEIGHT) + top + threadIdx.x % HEIGHT;
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
        const int down = n * THREADS % HEIGHT, across = n * THREADS / HEIGHT;
        const bool read =
            WHOLE || (args.source.start && wanted(threadIdx.x % HEIGHT + down, threadIdx.x / HEIGHT + across));
        values[n] = read ? source[across * args.source.stride + down] : T(0);
    }
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
        tile[threadIdx.x / HEIGHT + n * THREADS / HEIGHT][threadIdx.x % HEIGHT + n * THREADS % HEIGHT] = values[n];
    }

    const T alpha = T(args.alpha), beta = T(args.beta);
    const int row = threadIdx.x / WIDTH, column = threadIdx.x % WIDTH;
    T* target = args.target.row<T>(top + row) + left + column;
    if (beta != 0) {
#pragma unroll
        for (int n = 0; n < COUNT; ++n) {
            const int down = n * THREADS / WIDTH, across = n * THREADS % WIDTH;
            values[n] = wanted(row + down, column + across) ? target[down * args.target.stride + across] : T(0);
        }
    }
    __syncthreads();
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
        const int down = n * THREADS / WIDTH, across = n * THREADS % WIDTH;
        const T value = tile[column + across][row + down];
        if (wanted(row + down, column + across)) {
            target[down * args.target.stride + across] =
                beta == 0 ? alpha * value : fma(alpha, value, beta * values[n]);
        }
    }
}

template <typename T, int HEIGHT, int WIDTH>
__device__ __forceinline__ void transpose(const TransposeArgs& args) {
    __shared__ T tile[WIDTH][HEIGHT + 1];
    const auto [down, across] = args.tiles_across.divide(blockIdx.x);
    const int64_t top = down * HEIGHT - args.row_lead, left = across * WIDTH - args.column_lead;
    const bool whole = top >= 0 && left >= 0 && top + HEIGHT <= args.rows && left + WIDTH <= args.cols;
    if (HEIGHT == WIDTH && whole && args.region == EVERYTHING) {
        transpose_tile<T, HEIGHT, WIDTH, true>(args, tile, top, left);
    } else {
        transpose_tile<T, HEIGHT, WIDTH, false>(args, tile, top, left);
    }
}

// A thread takes one column of a target that has only a few rows.
template <typename T>
__device__ void transpose_flat(const TransposeArgs& args) {
    const int64_t column = thread_index();
    if (column >= args.cols) return;
    const T alpha = T(args.alpha), beta = T(args.beta);
    for (int first = 0; first < int(args.rows); first += LANES<T>) {
        const int count = min(int(args.rows) - first, LANES<T>);
        const Pack<T> values = load(args.source.row<T>(column) + first, (1u << count) - 1);
#pragma unroll
        for (int i = 0; i < LANES<T>; ++i) {
            T* target = args.target.row<T>(first + i) + column;
            if (i < count) *target = beta == 0 ? alpha * values.lane[i] : fma(alpha, values.lane[i], beta * *target);
        }
    }
}

KERNELS(transpose_small, (THREADS), TransposeArgs, transpose<T, 32, 32>(args))
KERNELS(transpose_large, (THREADS), TransposeArgs, transpose<T, 64, 64>(args))
KERNELS(transpose_tall, (THREADS), TransposeArgs, transpose<T, 256, 8>(args))
KERNELS(transpose_flat, (THREADS), TransposeArgs, transpose_flat<T>(args))
