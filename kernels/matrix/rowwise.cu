// Functions of a whole row, such as softmax. The row waits in registers while its totals are
// formed, so memory is read once. A longer row is cut into parts and read twice.
#include "packs.cuh"

// The numbers of `RowFunction` and `Phase` in rowwise/.
enum Function { SOFTMAX = 1, LOG_SOFTMAX, NORMALIZE, SOFTMAX_GRADIENT, LOG_SOFTMAX_GRADIENT, NORMALIZE_GRADIENT };
enum Phase { WHOLE, MEASURE, APPLY };

constexpr int MOST_THREADS = 512;

// Mirrors `Job` and `Args` in rowwise/.
struct RowArgs {
    Rows target, x, y;
    int64_t rows, cols;
    double a;
    int64_t function;
    Packing packing;
    Divisor parts;
    int64_t phase;
    void* totals;
    int64_t rows_ahead;
};

// For softmax the maximum and the sum of e^(x - maximum); otherwise two sums.
template <typename T>
struct Totals {
    T first, second;
};

template <typename T>
__device__ T sum_across(T value) {
    return merge_across(value, [](T left, T right) { return left + right; });
}

template <typename T>
__device__ T max_across(T value) {
    return merge_across(value, [](T left, T right) { return fmax(left, right); });
}

// What softmax subtracts. A part that holds only -infinity must add 0 to the sum, not NaN.
template <typename T>
__device__ T base_of(T maximum) {
    return maximum == -T(INFINITY) ? T(0) : maximum;
}

// Runs the statement for each lane of each pack in use, as `x` and `y`.
#define EACH_LANE(...)                                                 \
    _Pragma("unroll") for (int p = 0; p < PACKS; ++p) {                \
        _Pragma("unroll") for (int i = 0; i < LANES<T>; ++i) {         \
            [[maybe_unused]] T &x = xs[p].lane[i], &y = ys[p].lane[i]; \
            __VA_ARGS__;                                               \
        }                                                              \
    }

// The threads that share threadIdx.y take one part of one row.
template <typename T, Function F, int PACKS>
__device__ __forceinline__ void rowwise(const RowArgs& args) {
    constexpr bool exponential = F == SOFTMAX || F == LOG_SOFTMAX, paired = F >= SOFTMAX_GRADIENT;
    const int64_t slot = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const auto [row, part] = args.parts.divide(slot);
    const bool live = row < args.rows;
    T* target = args.target.row<T>(row);
    const int64_t first_pack = part * PACKS * blockDim.x + threadIdx.x;
    const Spot spot = args.packing.spot(target, first_pack, live);
    const int64_t column = spot.column;
    const int step = blockDim.x * LANES<T>;

    Pack<T> xs[PACKS], ys[PACKS];
    unsigned masks = 0;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const unsigned mask = p == 0 ? spot.mask : live ? args.packing.before_end<T>(column + p * step) : 0;
        masks |= mask << 4 * p;
        xs[p] = load(args.x.row<T>(row) + column + p * step, mask, exponential ? -T(INFINITY) : T(0));
        if constexpr (paired) ys[p] = load(args.y.row<T>(row) + column + p * step, mask);
    }
    // Few long rows fit a multiprocessor, so the bus would idle while they are worked on.
    if (!paired && args.rows_ahead && row + args.rows_ahead < args.rows) {
        const int64_t ahead = threadIdx.x * (128 / sizeof(T));
        if (ahead < args.cols)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(args.x.row<T>(row + args.rows_ahead) + ahead));
    }

    Totals<T>* stored = static_cast<Totals<T>*>(args.totals);
    const bool measured = args.phase == APPLY;
    Totals<T> known = {}, totals = {};
    if (measured && live) known = stored[row * args.parts.value];
    if constexpr (exponential) {
        T maximum = -T(INFINITY);
        EACH_LANE(maximum = fmax(maximum, x))
        totals.first = measured ? known.first : max_across(maximum);
        const T base = base_of(totals.first);
        EACH_LANE(const T power = exp(x - base); totals.second += power; x = F == SOFTMAX ? power : x - base)
    } else {
        if constexpr (F == NORMALIZE || F == NORMALIZE_GRADIENT) {
            EACH_LANE(totals.first = fma(x, x, totals.first))
            totals.first = measured ? known.first : sum_across(totals.first);
        }
        if constexpr (paired)
            EACH_LANE(totals.second = F == LOG_SOFTMAX_GRADIENT ? totals.second + y : fma(x, y, totals.second))
    }
    if constexpr (F != NORMALIZE) totals.second = measured ? known.second : sum_across(totals.second);
    if (args.phase == MEASURE) {
        if (threadIdx.x == 0 && live) stored[slot] = totals;
        return;
    }

    if constexpr (F == SOFTMAX) {
        const T scale = 1 / totals.second;
        EACH_LANE(x *= scale)
    } else if constexpr (F == LOG_SOFTMAX) {
        const T offset = log(totals.second);
        EACH_LANE(x -= offset)
    } else if constexpr (F == SOFTMAX_GRADIENT) {
        EACH_LANE(x *= y - totals.second)
    } else if constexpr (F == LOG_SOFTMAX_GRADIENT) {
        EACH_LANE(x = fma(-exp(x), totals.second, y))
    } else {
        const T wanted = T(args.cols * args.a * args.a), ratio = totals.first / wanted, least = T(0x1p-66);
        const T scale = 1 / sqrt(ratio < least ? least : ratio);
        const T pull = ratio < least ? T(0) : totals.second / totals.first;
        EACH_LANE(x = scale * (paired ? fma(-pull, x, y) : x))
    }
#pragma unroll
    for (int p = 0; p < PACKS; ++p) store(target + column + p * step, masks >> 4 * p & 15, xs[p]);
}

// A block merges the totals of one row's parts into the first part's.
template <typename T>
__device__ void merge_parts(const RowArgs& args) {
    const int64_t count = args.parts.value;
    Totals<T>* parts = static_cast<Totals<T>*>(args.totals) + blockIdx.x * count;
    const bool exponential = args.function <= LOG_SOFTMAX;
    T maximum = -T(INFINITY);
    for (int64_t part = threadIdx.x; part < count; part += blockDim.x) maximum = fmax(maximum, parts[part].first);
    maximum = max_across(maximum);
    double first = 0, second = 0;
    for (int64_t part = threadIdx.x; part < count; part += blockDim.x) {
        first += parts[part].first;
        second += parts[part].second * (exponential ? exp(parts[part].first - base_of(maximum)) : T(1));
    }
    first = sum_across(first);
    second = sum_across(second);
    if (threadIdx.x == 0) parts[0] = {exponential ? maximum : T(first), T(second)};
}

// With one input, two blocks must fit a multiprocessor, so that one loads while the other computes.
#define BOTH_LENGTHS(name, function, blocks)                                      \
    KERNELS(name##_short, (MOST_THREADS), RowArgs, rowwise<T, function, 2>(args)) \
    KERNELS(name##_long, (MOST_THREADS, blocks), RowArgs, rowwise<T, function, 8>(args))

BOTH_LENGTHS(softmax, SOFTMAX, 2)
BOTH_LENGTHS(log_softmax, LOG_SOFTMAX, 2)
BOTH_LENGTHS(normalize, NORMALIZE, 2)
BOTH_LENGTHS(softmax_gradient, SOFTMAX_GRADIENT, 1)
BOTH_LENGTHS(log_softmax_gradient, LOG_SOFTMAX_GRADIENT, 1)
BOTH_LENGTHS(normalize_gradient, NORMALIZE_GRADIENT, 1)
KERNELS(merge_parts, (THREADS), RowArgs, merge_parts<T>(args))
