// Reductions of each row or column. No atomics, so every run gives the same bits.
#include "packs.cuh"

// The numbers of `Reduction` in reduce/mod.rs.
enum Reduction { SUM = 1, SUM_OF_ABS, SUM_OF_SQUARES, DOT, MAX, MIN };

// These mirror `Output`, `Job` and `Args` in reduce/.
struct Output {
    void* start;
    int64_t step;
    int64_t element_size;
    double alpha, beta;

    template <typename T>
    __device__ void update(int64_t index, double value) const {
        T& place = static_cast<T*>(start)[index * step];
        place = T(beta == 0 ? alpha * value : fma(alpha, value, beta * place));
    }

    __device__ void put(int64_t index, double value) const {
        element_size == 4 ? update<float>(index, value) : update<double>(index, value);
    }
};

struct ReduceArgs {
    Output output;
    Rows x, y;
    int64_t rows, cols;
    int64_t reduction;
    Packing packing;
    // A long reduction is cut into parts of `part_length` packs or rows, each with its own result.
    Divisor parts;
    int64_t part_length;
    int32_t* peak_columns;
    // Whether a block of reduce_columns merges its columns into one result.
    int64_t merges_columns;
};

// A fold says what a lane outside the matrix holds, and how to add an element and merge totals.
template <typename T, bool PAIRED>
struct Sum {
    using Total = double;
    static constexpr bool paired = PAIRED;
    int reduction;

    __device__ T filler() const { return 0; }
    __device__ Total empty() const { return 0; }
    __device__ Total add(Total total, T x, T y, int) const {
        if constexpr (PAIRED) return fma(double(x), double(y), total);
        const double term = reduction == SUM ? x : fabs(x);
        return fma(term, reduction == SUM_OF_SQUARES ? term : 1.0, total);
    }
    __device__ Total operator()(Total left, Total right) const { return left + right; }
    __device__ void finish(const ReduceArgs& args, int64_t index, Total total) const { args.output.put(index, total); }
};

// NaN if either is.
template <typename T>
__device__ T greater(T left, T right) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(left) : "f"(right));
        return left;
    }
#endif
    return left > right || left != left ? left : right;
}

// The minimum is the negated maximum of the negated elements.
template <typename T>
struct Extreme {
    using Total = T;
    static constexpr bool paired = false;
    int reduction;

    __device__ T sign() const { return reduction == MAX ? 1 : -1; }
    __device__ T filler() const { return -sign() * T(INFINITY); }
    __device__ Total empty() const { return -T(INFINITY); }
    __device__ Total add(Total total, T x, T, int) const { return (*this)(total, sign() * x); }
    __device__ Total operator()(Total left, Total right) const { return greater(left, right); }
    __device__ void finish(const ReduceArgs& args, int64_t index, Total total) const {
        args.output.put(index, sign() * total);
    }
};

// The first column that holds the maximum, NaN aside.
template <typename T>
struct Peak {
    struct Total {
        T value;
        int32_t column;
    };
    static constexpr bool paired = false;
    int reduction;

    __device__ T filler() const { return T(NAN); }
    __device__ Total empty() const { return {T(NAN), -1}; }
    // A thread meets its columns in rising order.
    __device__ Total add(Total total, T x, T, int column) const {
        return x == x && !(x <= total.value) ? Total{x, column} : total;
    }
    __device__ Total operator()(Total left, Total right) const {
        const bool left_wins =
            right.column < 0 || left.value > right.value || (left.value == right.value && left.column < right.column);
        return left_wins ? left : right;
    }
    // A first pass also stores the values. A second gets them as x, and their columns as y.
    __device__ void finish(const ReduceArgs& args, int64_t index, Total total) const {
        if (args.output.start) args.output.put(index, total.value);
        const bool indirect = args.y.start && total.column >= 0;
        args.peak_columns[index] = indirect ? args.y.row<int32_t>(index)[total.column] : total.column;
    }
};

// Packs that a thread loads at once.
constexpr int BATCH = 4;

// BATCH packs of x, and of y if the fold has two inputs.
template <typename T, typename Fold>
struct Batch {
    Pack<T> x[BATCH], y[BATCH];

    // `mask_of` is asked only if the packs are not all `inside` the matrix and aligned.
    template <typename MaskOf>
    __device__ __forceinline__ Batch(Fold fold, const T* xs, int64_t x_step, const T* ys, int64_t y_step, bool inside,
                                     MaskOf mask_of) {
        const auto low_bits = [](const T* start, int64_t step) {
            return reinterpret_cast<uintptr_t>(start) | step * sizeof(T);
        };
        if (inside && unsigned(low_bits(xs, x_step) | (Fold::paired ? low_bits(ys, y_step) : 0)) % 16 == 0) {
#pragma unroll
            for (int n = 0; n < BATCH; ++n) {
                x[n] = *reinterpret_cast<const Pack<T>*>(xs + n * x_step);
                if constexpr (Fold::paired) y[n] = *reinterpret_cast<const Pack<T>*>(ys + n * y_step);
            }
            return;
        }
#pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            x[n] = load(xs + n * x_step, mask_of(n), fold.filler());
            if constexpr (Fold::paired) y[n] = load(ys + n * y_step, mask_of(n));
        }
    }

    __device__ __forceinline__ void add(Fold fold, typename Fold::Total& total, int n, int lane, int column) const {
        total = fold.add(total, x[n].lane[lane], Fold::paired ? y[n].lane[lane] : T(0), column);
    }
};

// The threads that share threadIdx.y take one part of one row.
template <typename T, typename Fold>
__device__ void reduce_rows(const ReduceArgs& args) {
    const Fold fold{int(args.reduction)};
    const int64_t result = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const auto [row, part] = args.parts.divide(result);
    const T *x = args.x.row<T>(row), *y = args.y.row<T>(row);
    const int64_t start = args.packing.spot(x, part * args.part_length, true).column;
    // From here on, columns count from the start of the part, which keeps them in 32 bits.
    const int first = start < 0 ? -start : 0, step = blockDim.x * LANES<T>;
    const int end = row < args.rows ? int(max(int64_t(0), min(args.part_length * LANES<T>, args.cols - start))) : 0;
    auto total = fold.empty();
#pragma unroll 1
    for (int column = threadIdx.x * LANES<T>; column < end; column += BATCH * step) {
        const bool inside = column >= first && column + (BATCH - 1) * step + LANES<T> <= end;
        const Batch<T, Fold> batch(fold, x + start + column, step, y + start + column, step, inside, [&](int n) {
            const int at = column + n * step;
            return ((1u << max(0, min(end - at, LANES<T>))) - 1) & (~0u << max(0, first - at));
        });
#pragma unroll
        for (int n = 0; n < BATCH * LANES<T>; ++n) {
            batch.add(fold, total, n / LANES<T>, n % LANES<T>,
                      int(start) + column + n / LANES<T> * step + n % LANES<T>);
        }
    }
    total = merge_across(total, fold);
    if (threadIdx.x == 0 && row < args.rows) fold.finish(args, result, total);
}

// A thread takes one row of a few elements.
template <typename T, typename Fold>
__device__ void reduce_short_rows(const ReduceArgs& args) {
    const Fold fold{int(args.reduction)};
    const int64_t row = thread_index();
    if (row >= args.rows) return;
    const T *x = args.x.row<T>(row), *y = args.y.row<T>(row);
    auto total = fold.empty();
#pragma unroll 1
    for (int column = 0; column < int(args.cols); column += LANES<T>) {
        const unsigned mask = args.packing.before_end<T>(column);
        const Pack<T> xs = load(x + column, mask, fold.filler()), ys = load(y + column, Fold::paired ? mask : 0);
#pragma unroll
        for (int i = 0; i < LANES<T>; ++i) total = fold.add(total, xs.lane[i], ys.lane[i], column + i);
    }
    fold.finish(args, row, total);
}

// A block takes blockDim.x packs of the rows in part blockIdx.y.
template <typename T, typename Fold>
__device__ void reduce_columns(const ReduceArgs& args) {
    using Total = typename Fold::Total;
    const Fold fold{int(args.reduction)};
    const Spot spot = args.packing.spot(args.x.row<T>(0), int64_t(blockIdx.x) * blockDim.x + threadIdx.x, true);
    const int64_t first = blockIdx.y * args.part_length, end = min(first + args.part_length, args.rows);
    Total totals[LANES<T>];
#pragma unroll
    for (Total& total : totals) total = fold.empty();
#pragma unroll 1
    for (int64_t row = first + threadIdx.y; row < end; row += BATCH * blockDim.y) {
        const bool inside = spot.mask == (1u << LANES<T>)-1 && row + (BATCH - 1) * blockDim.y < end;
        const Batch<T, Fold> batch(fold, args.x.row<T>(row) + spot.column, blockDim.y * args.x.stride,
                                   args.y.row<T>(row) + spot.column, blockDim.y * args.y.stride, inside,
                                   [&](int n) { return row + n * blockDim.y < end ? spot.mask : 0; });
#pragma unroll
        for (int n = 0; n < BATCH * LANES<T>; ++n) batch.add(fold, totals[n % LANES<T>], n / LANES<T>, n % LANES<T>, 0);
    }

    __shared__ Total shared[THREADS * LANES<T>];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, period = max(blockDim.x, 32);
    if (args.merges_columns) {
        Total total = totals[0];
#pragma unroll
        for (int i = 1; i < LANES<T>; ++i) total = fold(total, totals[i]);
#pragma unroll
        for (int distance = 1; distance < 32; distance *= 2) total = fold(total, exchange(total, distance));
        shared[thread] = total;
        __syncthreads();
        if (thread > 0) return;
        for (int other = 32; other < THREADS; other += 32) total = fold(total, shared[other]);
        return fold.finish(args, int64_t(blockIdx.x) * gridDim.y + blockIdx.y, total);
    }

    // Threads of one warp that share a pack merge by shuffles, and the rest through shared memory.
#pragma unroll
    for (int i = 0; i < LANES<T>; ++i) {
        for (int distance = blockDim.x; distance < 32; distance *= 2)
            totals[i] = fold(totals[i], exchange(totals[i], distance));
        shared[thread * LANES<T> + i] = totals[i];
    }
    __syncthreads();
    const int64_t first_column = spot.column - threadIdx.x * LANES<T>;
#pragma unroll 1
    for (int offset = thread; offset < blockDim.x * LANES<T>; offset += THREADS) {
        Total total = shared[offset];
        for (int other = period; other < THREADS; other += period)
            total = fold(total, shared[other * LANES<T> + offset]);
        const int64_t column = first_column + offset;
        if (column >= 0 && column < args.cols) fold.finish(args, blockIdx.y * args.cols + column, total);
    }
}

#define EACH_FOLD(name)                                                      \
    KERNELS(name##_sum, (THREADS), ReduceArgs, name<T, Sum<T, false>>(args)) \
    KERNELS(name##_dot, (THREADS), ReduceArgs, name<T, Sum<T, true>>(args))  \
    KERNELS(name##_extreme, (THREADS), ReduceArgs, name<T, Extreme<T>>(args))

EACH_FOLD(reduce_rows)
EACH_FOLD(reduce_columns)
EACH_FOLD(reduce_short_rows)
KERNELS(reduce_short_rows_peak, (THREADS), ReduceArgs, reduce_short_rows<T, Peak<T>>(args))
KERNELS(reduce_rows_peak, (THREADS), ReduceArgs, reduce_rows<T, Peak<T>>(args))
