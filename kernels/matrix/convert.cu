// Copies that change the element type.
#include <type_traits>

#include "packs.cuh"

// Mirrors `Job` in convert.rs.
struct ConvertArgs {
    Rows target, source;
    int64_t rows;
    Divisor per_row;
};

template <typename To, typename From>
__device__ __forceinline__ void convert(const ConvertArgs& args) {
    constexpr int COUNT = 4;
    From values[COUNT];
    To* targets[COUNT];
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
        const auto [row, column] = args.per_row.divide((uint64_t(blockIdx.x) * COUNT + n) * THREADS + threadIdx.x);
        targets[n] = row < args.rows ? args.target.row<To>(row) + column : nullptr;
        values[n] = row < args.rows ? args.source.row<From>(row)[column] : From(0);
    }
#pragma unroll
    for (int n = 0; n < COUNT; ++n) {
        const bool to_integer = To(0.5) == 0;
        if (targets[n]) *targets[n] = to_integer && values[n] != values[n] ? To(0) : To(values[n]);
    }
}

KERNELS(convert_real_to, (THREADS), ConvertArgs, convert<T, std::conditional_t<sizeof(T) == 4, double, float>>(args))
KERNELS(convert_i32_to, (THREADS), ConvertArgs, convert<T, int32_t>(args))
KERNELS(convert_to_i32_from, (THREADS), ConvertArgs, convert<int32_t, T>(args))
