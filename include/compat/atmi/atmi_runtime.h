/* ATMI's memory calls, on Keel. Every call is safe from any thread. After a failure,
 * keel_error_message() from <keel.h> says why. */
#ifndef KEEL_COMPAT_ATMI_RUNTIME_H
#define KEEL_COMPAT_ATMI_RUNTIME_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "atmi.h"

#ifdef __cplusplus
#define KEEL_ATMI_DEFAULT(value) = value
extern "C" {
#else
#define KEEL_ATMI_DEFAULT(value)
#endif

/* A second call does nothing. Where Keel runs on the CPU, the CPU plays the part of GPU 0. */
atmi_status_t atmi_init(atmi_devtype_t type);
/* Waits for all copies, and frees all memory and groups. */
atmi_status_t atmi_finalize(void);
/* Null before atmi_init; valid until atmi_finalize. */
atmi_machine_t* atmi_machine_get_info(void);

/* A CPU place gives pinned host memory, and a GPU place device memory. It is not zeroed. */
atmi_status_t atmi_malloc(void** pointer, size_t size, atmi_mem_place_t place);
atmi_status_t atmi_free(void* pointer);

/* The direction follows from the addresses. Overrunning a known allocation is an error. */
atmi_status_t atmi_memcpy(void* target, const void* source, size_t size);
/* A failure returns ATMI_NULL_TASK_HANDLE, and makes the group's next wait fail. */
atmi_task_handle_t atmi_memcpy_async(atmi_cparm_t* parameters, void* target, const void* source, size_t size);

atmi_status_t atmi_taskgroup_create(atmi_taskgroup_handle_t* group, bool ordered KEEL_ATMI_DEFAULT(false),
                                    atmi_place_t place KEEL_ATMI_DEFAULT(ATMI_DEFAULT_PLACE));
/* Waits for everything submitted so far. The group can be used again. */
atmi_status_t atmi_taskgroup_wait(atmi_taskgroup_handle_t group);
/* Waits, and destroys the group. */
atmi_status_t atmi_taskgroup_release(atmi_taskgroup_handle_t group);
atmi_status_t atmi_task_wait(atmi_task_handle_t task);

#ifdef __cplusplus
}
#endif

#endif
