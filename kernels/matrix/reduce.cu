// Reductions of each row, each column or everything. No atomics, so every run gives the same bits.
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
};

// A fold says what a lane outside the matrix holds, and how to add an element and merge totals.
template <typename T, bool PAIRED>
struct Sum {
    using Total = double;
    static constexpr bool paired = PAIRED;
    int reduction;

    __device__ T filler() const { return 0; }
    __device__ Total empty() const { return 0; }
    __device__ Total add(Total total, T x, T y, int64_t) const {
        if constexpr (PAIRED) return fma(double(x), double(y), total);
        const double term = reduction == SUM ? x : fabs(x);
        return fma(term, reduction == SUM_OF_SQUARES ? term : 1.0, total);
    }
    __device__ Total operator()(Total left, Total right) const { return left + right; }
    __device__ void finish(const ReduceArgs& args, int64_t index, Total total) const { args.output.put(index, total); }
};

// The minimum is the negated maximum of the negated elements.
template <typename T>
struct Extreme {
    using Total = T;
    static constexpr bool paired = false;
    int reduction;

    __device__ T sign() const { return reduction == MAX ? 1 : -1; }
    __device__ T filler() const { return -sign() * T(INFINITY); }
    __device__ Total empty() const { return -T(INFINITY); }
    __device__ Total add(Total total, T x, T, int64_t) const { return (*this)(total, sign() * x); }
    __device__ Total operator()(Total left, Total right) const { return left > right || left != left ? left : right; }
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
    __device__ Total add(Total total, T x, T, int64_t column) const {
        return x == x && !(x <= total.value) ? Total{x, int32_t(column)} : total;
    }
    __device__ Total operator()(Total left, Total right) const {
        const bool left_wins = right.column < 0 || left.value > right.value ||
                               (left.value == right.value && left.column < right.column);
        return left_wins ? left : right;
    }
    // A first pass also stores the values. A second gets them as x, and their columns as y.
    __device__ void finish(const ReduceArgs& args, int64_t index, Total total) const {
        if (args.output.start) args.output.put(index, total.value);
        const bool indirect = args.y.start && total.column >= 0;
        args.peak_columns[index] = indirect ? args.y.row<int32_t>(index)[total.column] : total.column;
    }
};

// A pack of x, and of y if the fold has two inputs.
template <typename T, typename Fold>
struct Terms {
    Pack<T> x, y;
    int64_t column;

    __device__ __forceinline__ void fetch(const ReduceArgs& args, Fold fold, int64_t row, Spot spot) {
        column = spot.column;
        x = load(args.x.row<T>(row) + column, spot.mask, fold.filler());
        if constexpr (Fold::paired) y = load(args.y.row<T>(row) + column, spot.mask);
    }

    __device__ __forceinline__ void add_lane(Fold fold, typename Fold::Total& total, int lane) const {
        total = fold.add(total, x.lane[lane], Fold::paired ? y.lane[lane] : T(0), column + lane);
    }
};

// Loads that a thread has in flight.
constexpr int BATCH = 4;

// Folds the packs first, first + step ... below `end`. `locate` gives each one's row and pack.
template <typename T, typename Fold, typename Locate>
__device__ __forceinline__ auto fold_packs(const ReduceArgs& args, Fold fold, int64_t first, int64_t end, int step,
                                           Locate locate) {
    auto total = fold.empty();
#pragma unroll 1
    for (int64_t index = first; index < end; index += BATCH * step) {
        Terms<T, Fold> terms[BATCH];
#pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const auto [row, pack] = locate(index + n * step);
            terms[n].fetch(args, fold, row, args.packing.spot(args.x.row<T>(row), pack, index + n * step < end));
        }
#pragma unroll
        for (int n = 0; n < BATCH * LANES<T>; ++n) terms[n / LANES<T>].add_lane(fold, total, n % LANES<T>);
    }
    return merge_across(total, fold);
}

// The threads that share threadIdx.y take one part of one row.
template <typename T, typename Fold>
__device__ void reduce_rows(const ReduceArgs& args) {
    const Fold fold{int(args.reduction)};
    const int64_t result = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const Divisor::Result place = args.parts.divide(result);
    const int64_t row = place.quotient, first = place.remainder * args.part_length;
    const int64_t end = row < args.rows ? min(first + args.part_length, int64_t(args.packing.per_row.value)) : 0;
    const auto total = fold_packs<T>(args, fold, first + threadIdx.x, end, blockDim.x,
                                     [=](int64_t pack) { return Divisor::Result{row, pack}; });
    if (threadIdx.x == 0 && row < args.rows) fold.finish(args, result, total);
}

// A block takes one part of all the matrix's packs.
template <typename T, typename Fold>
__device__ void reduce_all(const ReduceArgs& args) {
    const Fold fold{int(args.reduction)};
    const int64_t first = blockIdx.x * args.part_length;
    const int64_t end = min(first + args.part_length, int64_t(args.rows * args.packing.per_row.value));
    const auto total = fold_packs<T>(args, fold, first + threadIdx.x, end, THREADS,
                                     [&](int64_t index) { return args.packing.per_row.divide(index); });
    if (threadIdx.x == 0) fold.finish(args, blockIdx.x, total);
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
    for (int64_t batch = first + threadIdx.y; batch < end; batch += BATCH * blockDim.y) {
        Terms<T, Fold> terms[BATCH];
#pragma unroll
        for (int n = 0; n < BATCH; ++n) {
            const int64_t row = batch + n * blockDim.y;
            terms[n].fetch(args, fold, row, {spot.column, row < end ? spot.mask : 0});
        }
#pragma unroll
        for (int n = 0; n < BATCH * LANES<T>; ++n) terms[n / LANES<T>].add_lane(fold, totals[n % LANES<T>], n % LANES<T>);
    }

    // Threads of one warp that share a pack merge by shuffles, and the rest through shared memory.
    __shared__ Total shared[THREADS * LANES<T>];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, period = max(blockDim.x, 32);
#pragma unroll
    for (int i = 0; i < LANES<T>; ++i) {
        for (int distance = blockDim.x; distance < 32; distance *= 2) totals[i] = fold(totals[i], exchange(totals[i], distance));
        shared[thread * LANES<T> + i] = totals[i];
    }
    __syncthreads();
    const int64_t first_column = spot.column - threadIdx.x * LANES<T>;
#pragma unroll 1
    for (int offset = thread; offset < blockDim.x * LANES<T>; offset += THREADS) {
        Total total = shared[offset];
        for (int other = period; other < THREADS; other += period) total = fold(total, shared[other * LANES<T> + offset]);
        const int64_t column = first_column + offset;
        if (column >= 0 && column < args.cols) fold.finish(args, blockIdx.y * args.cols + column, total);
    }
}

#define EACH_FOLD(name)                                                    \
    KERNELS(name##_sum, THREADS, ReduceArgs, name<T, Sum<T, false>>(args)) \
    KERNELS(name##_dot, THREADS, ReduceArgs, name<T, Sum<T, true>>(args))  \
    KERNELS(name##_extreme, THREADS, ReduceArgs, name<T, Extreme<T>>(args))

EACH_FOLD(reduce_rows)
EACH_FOLD(reduce_columns)
EACH_FOLD(reduce_all)
KERNELS(reduce_rows_peak, THREADS, ReduceArgs, reduce_rows<T, Peak<T>>(args))
