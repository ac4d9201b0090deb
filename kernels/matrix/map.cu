// Element-wise functions with broadcast. One kernel serves all that have as many inputs.
#include "functions.cuh"
#include "packs.cuh"

// These mirror `Source`, `Job` and `Args` in map/mod.rs.
struct Source {
    Rows rows;
    int64_t step;
};

struct MapArgs {
    Rows target;
    Source inputs[4];
    int64_t rows, cols;
    double a, b;
    int64_t function;
    Packing packing;
    // From one of a thread's packs to the next. One of the two is 0.
    int64_t rows_apart, columns_apart;
};

// A thread takes PACKS packs, evenly spread along a row or, if rows are short, down the matrix.
template <typename T, int INPUTS, int PACKS>
__device__ __forceinline__ void map(const MapArgs& args) {
    const auto [row, first_pack] = args.packing.per_row.divide(thread_index());
    if (row >= (args.rows_apart ? min(args.rows_apart, args.rows) : args.rows)) return;
    T* target = args.target.row<T>(row);
    const Spot spot = args.packing.spot(target, first_pack, true);
    unsigned masks[PACKS] = {spot.mask};
#pragma unroll
    for (int p = 1; p < PACKS; ++p) {
        masks[p] = args.columns_apart ? args.packing.before_end<T>(spot.column + p * args.columns_apart)
                   : row + p * args.rows_apart < args.rows ? spot.mask
                                                           : 0;
    }

    // Unused lanes hold 1, which no formula is slow on. An absent last input is all zeros.
    Pack<T> values[PACKS][4] = {};
#pragma unroll
    for (int i = 0; i < INPUTS; ++i) {
        const Source& input = args.inputs[i];
        const T* start = input.rows.row<T>(row);
        if (i > 0 && i == INPUTS - 1 && !input.rows.start) continue;
        const T* address = start + (input.step ? spot.column : 0);
        const int64_t distance = args.rows_apart * input.rows.stride + (input.step ? args.columns_apart : 0);
#pragma unroll
        for (int p = 0; p < PACKS; ++p) values[p][i] = load(address + p * distance, masks[p], T(1), input.step != 0);
    }

    const T a = T(args.a), b = T(args.b);
    switch (int(args.function)) {
#define APPLY(name, number, inputs, formula)                                                          \
    case number:                                                                                      \
        if constexpr (inputs == INPUTS) {                                                             \
            _Pragma("unroll") for (auto& in : values) {                                               \
                _Pragma("unroll") for (int i = 0; i < LANES<T>; ++i) {                                \
                    [[maybe_unused]] const T x = in[0].lane[i], y = in[1].lane[i], z = in[2].lane[i], \
                                             w = in[3].lane[i];                                       \
                    in[0].lane[i] = formula;                                                          \
                }                                                                                     \
            }                                                                                         \
        }                                                                                             \
        break;
        FUNCTIONS(APPLY)
    }

    const int64_t distance = args.rows_apart * args.target.stride + args.columns_apart;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) store(target + spot.column + p * distance, masks[p], values[p][0]);
}

KERNELS(map_1, (THREADS), MapArgs, map<T, 1, 2>(args))
KERNELS(map_1_long, (THREADS), MapArgs, map<T, 1, 4>(args))
KERNELS(map_2, (THREADS), MapArgs, map<T, 2, 2>(args))
KERNELS(map_3, (THREADS), MapArgs, map<T, 3, 2>(args))
KERNELS(map_4, (THREADS), MapArgs, map<T, 4, 2>(args))
