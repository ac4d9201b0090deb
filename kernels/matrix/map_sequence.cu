// Small element-wise calls one after another in one launch. Each block takes the same rows of all
// of them, and needs no row of another block's, so its own barrier orders the calls.
#include "map.cuh"

// Not inlined, so that the kernels share its code.
__device__ __noinline__ void run_sequence(const SequenceStep* steps, int count, int block_rows) {
    __builtin_assume(__isShared(steps));
    for (const SequenceStep* step = steps; step < steps + count; ++step) {
        __syncthreads();
        const unsigned threads = block_rows * step->map.packing.per_row.value;
        for (unsigned nth = threadIdx.x; nth < threads; nth += THREADS) {
            const unsigned thread = blockIdx.x * threads + nth;
            switch (step->inputs) {
                case 1:
                    map<float, 1, 2, true>(step->map, thread);
                    break;
                case 2:
                    map<float, 2, 2>(step->map, thread);
                    break;
                case 3:
                    map<float, 3, 2>(step->map, thread);
                    break;
                default:
                    map<float, 4, 2>(step->map, thread);
            }
        }
    }
}

template <size_t LENGTH>
__device__ void sequence(const SequenceArgs<LENGTH>& args) {
    // Read where they are, each call's arguments would miss the constant cache in their turn.
    __shared__ SequenceStep steps[LENGTH];
    const int words = args.count * sizeof(SequenceStep) / sizeof(uint64_t);
    for (int word = threadIdx.x; word < words; word += THREADS)
        reinterpret_cast<uint64_t*>(steps)[word] =
            reinterpret_cast<const uint64_t*>(args.steps)[word];
    run_sequence(steps, args.count, args.block_rows);
}

KERNEL(map_sequence_short, (THREADS), SequenceArgs<SHORT_SEQUENCE>, sequence(args))
KERNEL(map_sequence_long, (THREADS), SequenceArgs<LONG_SEQUENCE>, sequence(args))
