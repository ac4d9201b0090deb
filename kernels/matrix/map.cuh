// One thread's share of an element-wise function with broadcast.
#pragma once

#include "functions.cuh"
#include "map_args.h"
#include "packs.cuh"

// A thread takes PACKS packs, evenly spread along a row or, if rows are short, down the matrix.
// A fill has no input at all, for which only a kernel that FILLS looks.
template <typename T, int INPUTS, int PACKS, bool FILLS = false>
__device__ __forceinline__ void map(const MapArgs& args, uint64_t thread) {
    const MapCall& call = args.call;
    const int64_t rows = call.rows;
    const auto [row, first_pack] = args.packing.per_row.divide(thread);
    if (row >= (args.rows_apart ? min(args.rows_apart, rows) : rows)) return;
    T* target = call.target.row<T>(row);
    const Spot spot = args.packing.spot(target, first_pack, true);
    unsigned masks[PACKS] = {spot.mask};
#pragma unroll
    for (int p = 1; p < PACKS; ++p) {
        masks[p] = args.columns_apart
                       ? args.packing.before_end<T>(spot.column + p * args.columns_apart)
                   : row + p * args.rows_apart < rows ? spot.mask
                                                      : 0;
    }

    // Unused lanes hold 1, which no formula is slow on. An absent last input is all zeros.
    Pack<T> values[PACKS][4] = {};
#pragma unroll
    for (int i = 0; i < INPUTS; ++i) {
        const MapInput& input = call.inputs[i];
        const T* start = input.rows.row<T>(row);
        if ((i > 0 || FILLS) && i == INPUTS - 1 && !input.rows.start) continue;
        const T* address = start + (input.step ? spot.column : 0);
        const int64_t distance =
            args.rows_apart * input.rows.stride + (input.step ? args.columns_apart : 0);
#pragma unroll
        for (int p = 0; p < PACKS; ++p)
            values[p][i] = load(address + p * distance, masks[p], T(1), input.step != 0);
    }

    const T a = T(call.scalars[0]), b = T(call.scalars[1]);
    switch (args.function) {
#define APPLY(name, number, inputs, formula)                                       \
    case number:                                                                   \
        if constexpr (inputs == INPUTS) {                                          \
            _Pragma("unroll") for (auto& in : values) {                            \
                _Pragma("unroll") for (int i = 0; i < LANES<T>; ++i) {             \
                    [[maybe_unused]] const T x = in[0].lane[i], y = in[1].lane[i], \
                                             z = in[2].lane[i], w = in[3].lane[i]; \
                    in[0].lane[i] = formula;                                       \
                }                                                                  \
            }                                                                      \
        }                                                                          \
        break;
        FUNCTIONS(APPLY)
    }

    const int64_t distance = args.rows_apart * call.target.stride + args.columns_apart;
#pragma unroll
    for (int p = 0; p < PACKS; ++p)
        store(target + spot.column + p * distance, masks[p], values[p][0]);
}
