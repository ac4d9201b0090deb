// The parts from which fused kernels are generated at run time. They are compiled only as far as
// PTX, and program/generated/ptx.rs is the other side of this file.
//
// A skeleton is a kernel that finds a thread's packs and leaves a marker for what to do with them.
// A snippet is a kernel whose body is pasted there. Values pass between them in numbered registers,
// `keel_value` for elements and `keel_word` for integers, of which a pasted snippet uses
// those of the skeleton.
#include <utility>

#include "functions.cuh"
#include "generated_args.h"
#include "reduce.cuh"

// The comment marks the line that is left out when a snippet is pasted.
template <typename T>
__device__ __forceinline__ void declare_registers() {
    constexpr int VALUES = FIRST_PACK_VALUE + VALUES_PER_PACK * PACKS;
    constexpr int WORDS = FIRST_PACK_WORD + WORDS_PER_PACK * PACKS;
    asm volatile(
        ".reg .b%0 keel_value<%1>; .reg .b64 keel_word<%2>; // keel_registers" ::"n"(8 * sizeof(T)),
        "n"(VALUES), "n"(WORDS));
}

template <typename T, int NUMBER>
__device__ __forceinline__ T get_value() {
    T value;
    if constexpr (sizeof(T) == 4) {
        asm volatile("mov.b32 %0, keel_value%1;" : "=f"(value) : "n"(NUMBER));
    } else {
        asm volatile("mov.b64 %0, keel_value%1;" : "=d"(value) : "n"(NUMBER));
    }
    return value;
}

template <int NUMBER, typename T>
__device__ __forceinline__ void set_value(T value) {
    if constexpr (sizeof(T) == 4) {
        asm volatile("mov.b32 keel_value%1, %0;" ::"f"(value), "n"(NUMBER));
    } else {
        asm volatile("mov.b64 keel_value%1, %0;" ::"d"(value), "n"(NUMBER));
    }
}

template <int NUMBER>
__device__ __forceinline__ uint64_t get_word() {
    uint64_t word;
    asm volatile("mov.b64 %0, keel_word%1;" : "=l"(word) : "n"(NUMBER));
    return word;
}

template <int NUMBER>
__device__ __forceinline__ void set_word(uint64_t word) {
    asm volatile("mov.b64 keel_word%1, %0;" ::"l"(word), "n"(NUMBER));
}

// The pack in the values from FIRST on.
template <typename T, int FIRST = 0>
__device__ __forceinline__ Pack<T> get_pack() {
    if constexpr (sizeof(T) == 4) {
        return {{get_value<T, FIRST>(), get_value<T, FIRST + 1>(), get_value<T, FIRST + 2>(),
                 get_value<T, FIRST + 3>()}};
    } else {
        return {{get_value<T, FIRST>(), get_value<T, FIRST + 1>()}};
    }
}

template <typename T>
__device__ __forceinline__ void set_pack(const Pack<T>& pack) {
    set_value<0>(pack.lane[0]);
    set_value<1>(pack.lane[1]);
    if constexpr (sizeof(T) == 4) {
        set_value<2>(pack.lane[2]);
        set_value<3>(pack.lane[3]);
    }
}

// Calls `body` with each number below COUNT, as a constant.
template <int COUNT, typename Body>
__device__ __forceinline__ void for_each_constant(Body body) {
    if constexpr (COUNT > 0) {
        for_each_constant<COUNT - 1>(body);
        body(std::integral_constant<int, COUNT - 1>{});
    }
}

#define SNIPPETS(name, ...)                   \
    extern "C" __global__ void name##_f32() { \
        using T = float;                      \
        declare_registers<T>();               \
        __VA_ARGS__;                          \
    }                                         \
    extern "C" __global__ void name##_f64() { \
        using T = double;                     \
        declare_registers<T>();               \
        __VA_ARGS__;                          \
    }

// A function's snippet takes its four inputs and two scalars, and leaves its result in the first.
#define FUNCTION_SNIPPETS(name, number, inputs, formula)                          \
    SNIPPETS(function_##number, [[maybe_unused]] const T x = get_value<T, 0>(),   \
             y = get_value<T, 1>(), z = get_value<T, 2>(), w = get_value<T, 3>(), \
             a = get_value<T, 4>(), b = get_value<T, 5>();                        \
             set_value<0>(T(formula)))
FUNCTIONS(FUNCTION_SNIPPETS)

// The snippets that load and store take a pack's position and mask, and an operand's `Rows`.
template <typename T>
__device__ __forceinline__ T* row_of_pack() {
    T* row = Rows{get_word<WORD_START>(), get_word<WORD_STRIDE>()}.row<T>(get_word<WORD_ROW>());
    __builtin_assume(__isGlobal(row));
    return row;
}

template <typename T>
__device__ __forceinline__ T* address_of_pack() {
    return row_of_pack<T>() + int64_t(get_word<WORD_COLUMN>());
}

__device__ __forceinline__ unsigned mask_of_pack() { return unsigned(get_word<WORD_MASK>()); }

// Unused lanes hold 1, which no formula is slow on.
template <typename T>
__device__ __forceinline__ Pack<T> repeated(T value = 1) {
    Pack<T> pack;
#pragma unroll
    for (T& lane : pack.lane) lane = value;
    return pack;
}

// For packs that are aligned, and either all inside the matrix or all outside.
template <typename T>
__device__ __forceinline__ void load_aligned() {
    const auto* address = reinterpret_cast<const Pack<T>*>(address_of_pack<T>());
    Pack<T> pack = repeated<T>();
    if (mask_of_pack()) pack = *address;
    set_pack(pack);
}

template <typename T>
__device__ __forceinline__ void store_aligned() {
    T* address = address_of_pack<T>();
    const Pack<T> pack = get_pack<T>();
    if (mask_of_pack()) store_whole(address, pack);
}

// For an operand with one element in each row.
template <typename T>
__device__ __forceinline__ void load_column() {
    const T* address = row_of_pack<T>();
    set_pack(repeated(mask_of_pack() ? *address : T(1)));
}

// Turns a column of a matrix that is taken as one long row into a row and a column. The operand's
// two words hold the `Divisor`.
__device__ __forceinline__ void unflatten() {
    const Divisor cols{get_word<WORD_START>(), get_word<WORD_STRIDE>()};
    const auto [row, column] = cols.divide(get_word<WORD_COLUMN>());
    set_word<WORD_ROW>(row);
    set_word<WORD_COLUMN>(column);
}

SNIPPETS(load_aligned, load_aligned<T>())
SNIPPETS(load_masked, set_pack(load(address_of_pack<T>(), mask_of_pack(), T(1))))
SNIPPETS(load_column, load_column<T>())
SNIPPETS(store_aligned, store_aligned<T>())
SNIPPETS(store_masked, store(address_of_pack<T>(), mask_of_pack(), get_pack<T>()))
SNIPPETS(unflatten, unflatten())

// A skeleton gives each of a thread's packs its position, and then leaves the marker.
template <int PACK>
__device__ __forceinline__ void set_position(int64_t row, int64_t column, unsigned mask) {
    constexpr int FIRST = FIRST_PACK_WORD + WORDS_PER_PACK * PACK;
    set_word<FIRST + WORD_ROW>(row);
    set_word<FIRST + WORD_COLUMN>(column);
    set_word<FIRST + WORD_MASK>(mask);
}

__device__ __forceinline__ void run_steps() { asm volatile("// keel_steps" ::: "memory"); }

// A block takes COUNT * THREADS consecutive packs, whichever rows they are in.
template <typename T, int COUNT, bool IS_ALIGNED>
__device__ __forceinline__ void map_steps(const GeneratedMapArgs& args) {
    declare_registers<T>();
    for_each_constant<COUNT>([&](auto nth) {
        constexpr int PACK = decltype(nth)::value;
        const uint64_t index = (uint64_t(blockIdx.x) * COUNT + PACK) * THREADS + threadIdx.x;
        const auto [row, pack] = args.packing.per_row.divide(index);
        const bool is_inside = row < args.rows;
        const Spot spot = IS_ALIGNED ? Spot{pack * LANES<T>, is_inside}
                                     : args.packing.spot(args.anchor.row<T>(row), pack, is_inside);
        set_position<PACK>(row, spot.column, spot.mask);
    });
    run_steps();
}

// The same with one pack for each thread, and fewer than 2^31 in all. A small matrix's time is
// that of one thread's instructions, so this has 32-bit indices, and a mask that may be a constant.
template <typename T, bool IS_ALIGNED>
__device__ __forceinline__ void map_one_pack(const GeneratedMapArgs& args) {
    declare_registers<T>();
    const Divisor& per_row = args.packing.per_row;
    const uint32_t index = blockIdx.x * THREADS + threadIdx.x;
    // The reciprocal is rounded down, so the next number's product is just short of its quotient.
    const uint32_t row = __umul64hi(index + 1, per_row.reciprocal);
    if (row >= uint32_t(args.rows)) return;
    const uint32_t pack = index - row * uint32_t(per_row.value);
    const Spot spot = IS_ALIGNED ? Spot{int64_t(pack) * LANES<T>, true}
                                 : args.packing.spot(args.anchor.row<T>(row), pack, true);
    set_position<0>(row, spot.column, spot.mask);
    run_steps();
}

#define MAP_SKELETONS(count)                                                                   \
    KERNELS(map_aligned_##count, (THREADS), GeneratedMapArgs, map_steps<T, count, true>(args)) \
    KERNELS(map_masked_##count, (THREADS), GeneratedMapArgs, map_steps<T, count, false>(args))

KERNELS(map_aligned_1, (THREADS), GeneratedMapArgs, map_one_pack<T, true>(args))
KERNELS(map_masked_1, (THREADS), GeneratedMapArgs, map_one_pack<T, false>(args))
MAP_SKELETONS(2)
MAP_SKELETONS(4)

// A reduction's batch that comes from the steps rather than from memory. All else is the
// reduction's own code, so it adds in the same order.
template <typename T, typename Fold>
struct BatchOfSteps : Batch<T, Fold> {
    template <typename MaskOf, typename PositionOf>
    __device__ __forceinline__ BatchOfSteps(Fold fold, const T*, int64_t, const T*, int64_t, bool,
                                            MaskOf mask_of, PositionOf position_of) {
        for_each_constant<PACKS>([&](auto nth) {
            constexpr int PACK = decltype(nth)::value;
            const Position position = position_of(PACK);
            set_position<PACK>(position.row, position.column, mask_of(PACK));
        });
        run_steps();
        for_each_constant<PACKS>([&](auto nth) {
            constexpr int PACK = decltype(nth)::value;
            constexpr int FIRST = FIRST_PACK_VALUE + VALUES_PER_PACK * PACK;
            this->x[PACK] = masked(get_pack<T, FIRST>(), mask_of(PACK), fold.filler());
            if constexpr (Fold::paired) {
                this->y[PACK] = masked(get_pack<T, FIRST + LANES<T>>(), mask_of(PACK), T(0));
            }
        });
    }

    static __device__ __forceinline__ Pack<T> masked(Pack<T> pack, unsigned mask, T filler) {
#pragma unroll
        for (int i = 0; i < LANES<T>; ++i) pack.lane[i] = mask >> i & 1 ? pack.lane[i] : filler;
        return pack;
    }
};

#define REDUCE_SKELETON(walk, fold, ...)                                  \
    KERNELS(walk##_##fold, (THREADS), ReduceArgs, declare_registers<T>(); \
            walk<T, __VA_ARGS__, BatchOfSteps>(args))
#define REDUCE_SKELETONS(walk)                \
    REDUCE_SKELETON(walk, sum, Sum<T, false>) \
    REDUCE_SKELETON(walk, dot, Sum<T, true>)  \
    REDUCE_SKELETON(walk, extreme, Extreme<T>)

REDUCE_SKELETONS(reduce_rows)
REDUCE_SKELETONS(reduce_columns)
