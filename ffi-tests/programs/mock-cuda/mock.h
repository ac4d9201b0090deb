/* What a test can ask of the mock driver, beside CUDA's own calls. */
#ifndef MOCK_H
#define MOCK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How often a function of the driver was called, or something that the mock notes happened:
 * "legacy stream" for each use of it, and "early launch" for a programmatic dependent launch. */
int mock_count(const char* name);
/* The GPUs whose contexts are retained, one bit for each; and the most that were at once. */
unsigned mock_contexts(void);
int mock_most_contexts(void);
/* The GPU of the calling thread's context, or -1. */
int mock_current(void);
/* While the GPUs are stalled, work runs only when it is waited for. Otherwise a query runs it too.
 */
void mock_stall(int stalled);
/* The operations that were queued and have not run. */
int mock_pending(void);
/* The bytes of a GPU's memory that this process holds. */
size_t mock_held(int gpu);
/* Whether kernels on a GPU can reach an address. */
int mock_can_reach(int gpu, const void* address);
/* What cudaDeviceReset does. */
void mock_reset(int gpu);
/* Stream capture in the global mode. Ending it gives the graph, or null if it was invalidated. */
void mock_begin_capture(void* stream);
void* mock_end_capture(void* stream);
void mock_destroy_graph(void* graph);

#ifdef __cplusplus
}
#endif

#endif
