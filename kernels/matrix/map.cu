// Element-wise functions with broadcast. One kernel serves all that have as many inputs.
#include "map.cuh"

KERNELS(map_1, (THREADS), MapArgs, map<T, 1, 2>(args, thread_index()))
KERNELS(map_1_long, (THREADS), MapArgs, map<T, 1, 4>(args, thread_index()))
KERNELS(map_2, (THREADS), MapArgs, map<T, 2, 2>(args, thread_index()))
KERNELS(map_3, (THREADS), MapArgs, map<T, 3, 2>(args, thread_index()))
KERNELS(map_4, (THREADS), MapArgs, map<T, 4, 2>(args, thread_index()))
