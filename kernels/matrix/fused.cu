// Several element-wise functions in one pass over memory.
//
// A thread keeps its elements of the latest result in registers. Any other input comes from
// memory, where the same thread has stored it if an earlier step wrote it.
#include "functions.cuh"
#include "packs.cuh"

// These mirror `Step` and `Args` in map/fusion.rs.
constexpr int MAX_STEPS = 16, MAX_INPUTS = 3;
enum Origin : int64_t { COLUMN = 0, MEMORY = 1, PREVIOUS = 2, ZERO = 3 };

struct Step {
    Rows target;  // without a start if the result need not be stored
    struct {
        Rows rows;
        Origin origin;
    } inputs[MAX_INPUTS];
    double a, b;
    int64_t function;
};

struct FusedArgs {
    Step steps[MAX_STEPS];
    Rows anchor;  // packs are aligned in it
    Rows later[4];  // whole matrices that later steps read
    int64_t count, rows;
    Packing packing;
    int64_t columns_apart;
};

// Powers are long code, and slow enough to gain nothing here.
constexpr __device__ bool is_fusable(int number, int inputs) {
    return inputs <= MAX_INPUTS && number != 29 && number != 30 && number != 37;
}

template <typename T, int PACKS>
__device__ __forceinline__ void fused(const FusedArgs& args) {
    const Divisor::Result place = args.packing.per_row.divide(thread_index());
    const int64_t row = place.quotient, first_pack = place.remainder;
    if (row >= args.rows) return;
    const Spot spot = args.packing.spot(args.anchor.row<T>(row), first_pack, true);
    unsigned masks[PACKS] = {spot.mask};
    bool all_inside = spot.mask == (1u << LANES<T>)-1;
#pragma unroll
    for (int p = 1; p < PACKS; ++p) {
        masks[p] = args.packing.before_end<T>(spot.column + p * args.columns_apart);
        all_inside &= masks[p] == masks[0];
    }
    const int64_t apart = args.columns_apart;
    for (int n = 0; n < 4 && args.later[n].start && all_inside; ++n) {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) asm volatile("prefetch.global.L2 [%0];" ::"l"(args.later[n].row<T>(row) + spot.column + p * apart));
    }

    Pack<T> result[PACKS] = {};
    const auto fetch = [&](const Step& step, int nth, Pack<T>(&values)[PACKS]) {
        const Origin origin = step.inputs[nth].origin;
        if (origin == PREVIOUS) {
#pragma unroll
            for (int p = 0; p < PACKS; ++p) values[p] = result[p];
            return;
        }
        const T* start = step.inputs[nth].rows.template row<T>(row);
        if (origin != MEMORY) {
            const T value = origin == ZERO ? T(0) : *start;
#pragma unroll
            for (int n = 0; n < PACKS * LANES<T>; ++n) values[n / LANES<T>].lane[n % LANES<T>] = value;
        } else if (all_inside && is_whole(start + spot.column, masks[0])) {
#pragma unroll
            for (int p = 0; p < PACKS; ++p) values[p] = *reinterpret_cast<const Pack<T>*>(start + spot.column + p * apart);
        } else {
#pragma unroll
            for (int n = 0; n < PACKS * LANES<T>; ++n) {
                const int p = n / LANES<T>, i = n % LANES<T>;
                values[p].lane[i] = masks[p] >> i & 1 ? start[spot.column + p * apart + i] : T(1);
            }
        }
    };

#pragma unroll 1
    for (int index = 0; index < int(args.count); ++index) {
        const Step& step = args.steps[index];
        const T a = T(step.a), b = T(step.b);
        Pack<T> in[MAX_INPUTS][PACKS];
        switch (int(step.function) >> 8) {
            case 3: fetch(step, 2, in[2]); [[fallthrough]];
            case 2: fetch(step, 1, in[1]); [[fallthrough]];
            default: fetch(step, 0, in[0]);
        }
        switch (int(step.function) & 0xff) {
#define APPLY(name, number, inputs, formula)                                                              \
    case number:                                                                                          \
        if constexpr (is_fusable(number, inputs)) {                                                       \
            _Pragma("unroll") for (int n = 0; n < PACKS * LANES<T>; ++n) {                                \
                const int p = n / LANES<T>, i = n % LANES<T>;                                             \
                [[maybe_unused]] const T x = in[0][p].lane[i], y = inputs > 1 ? in[1][p].lane[i] : T(0), \
                                         z = inputs > 2 ? in[2][p].lane[i] : T(0), w = 0;                 \
                result[p].lane[i] = formula;                                                              \
            }                                                                                             \
        }                                                                                                 \
        break;
            FUNCTIONS(APPLY)
            default: __builtin_unreachable();
        }
        if (step.target.start) {
#pragma unroll
            for (int p = 0; p < PACKS; ++p) store(step.target.row<T>(row) + spot.column + p * apart, masks[p], result[p]);
        }
    }
}

KERNELS(fused, (THREADS), FusedArgs, fused<T, 1>(args))
KERNELS(fused_two, (THREADS), FusedArgs, fused<T, 2>(args))
KERNELS(fused_long, (THREADS), FusedArgs, fused<T, 4>(args))
