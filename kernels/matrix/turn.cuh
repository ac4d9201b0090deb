// When a kernel may start. From Hopper on, it is set up while its predecessor still runs, which
// hides most of the gap between short ones.
#pragma once

// The parameter of every matrix kernel. Mirrors `Turn` in gpu.rs.
template <typename Args>
struct Turn {
    Args args;
    // It does not depend on the kernels back to the latest one that waited, and runs beside them.
    bool joins_wave;
    // Its successor may be such a kernel.
    bool invites;

    // Comes before any access to memory.
    __device__ void begin() const {
        if (!joins_wave) await_predecessor();
#if __CUDA_ARCH__ >= 900
        if (invites) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
    }

    // The next wave awaits only its last kernel, so one that joins must not end before its
    // predecessor. One block sees to that: a spare one, or else the last after its work.
    __device__ bool is_spare_block() const { return joins_wave && blockIdx.x == gridDim.x - 1; }

    __device__ void end_without_spare_block() const {
        if (is_spare_block() && blockIdx.y == gridDim.y - 1) await_predecessor();
    }

    __device__ static void await_predecessor() {
#if __CUDA_ARCH__ >= 900
        asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    }
};

#define LAUNCH_BOUNDS(...) __launch_bounds__(__VA_ARGS__)

// Defines a kernel whose body sees `args`. `bounds` is the argument list of __launch_bounds__.
// The body must not count on gridDim.x if the kernel can join a wave. Waiting after the body,
// rather than in a spare block, would cost it registers.
#define KERNEL(name, bounds, Args, ...)                                                             \
    extern "C" __global__ void LAUNCH_BOUNDS bounds name(const __grid_constant__ Turn<Args> turn) { \
        const Args& args = turn.args;                                                               \
        turn.begin();                                                                               \
        if (turn.is_spare_block()) return turn.await_predecessor();                                 \
        __VA_ARGS__;                                                                                \
    }
