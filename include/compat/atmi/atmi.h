/* ATMI's types, for its memory calls on Keel. */
#ifndef KEEL_COMPAT_ATMI_H
#define KEEL_COMPAT_ATMI_H

#include <stddef.h>

#define ATMI_TRUE 1
#define ATMI_FALSE 0
typedef char boolean;

typedef enum {
    ATMI_STATUS_SUCCESS = 0,
    ATMI_STATUS_UNKNOWN = 1,
    ATMI_STATUS_ERROR = 2,
    ATMI_STATUS_KERNELCOUNT_OVERFLOW = 3
} atmi_status_t;

typedef enum {
    ATMI_DEVTYPE_CPU = 1,
    ATMI_DEVTYPE_iGPU = 2,
    ATMI_DEVTYPE_dGPU = 4,
    ATMI_DEVTYPE_GPU = 6,
    ATMI_DEVTYPE_DSP = 8,
    ATMI_DEVTYPE_ALL = 15
} atmi_devtype_t;

typedef enum { ATMI_MEMTYPE_FINE_GRAINED = 0, ATMI_MEMTYPE_COARSE_GRAINED = 1, ATMI_MEMTYPE_ANY = 2 } atmi_memtype_t;

typedef enum {
    ATMI_UNINITIALIZED = -1,
    ATMI_INITIALIZED = 0,
    ATMI_READY = 1,
    ATMI_DISPATCHED = 2,
    ATMI_EXECUTED = 3,
    ATMI_COMPLETED = 4,
    ATMI_FAILED = 9999
} atmi_state_t;

typedef struct {
    unsigned long capacity;
    atmi_memtype_t type;
} atmi_memory_t;

typedef struct {
    atmi_devtype_t type;
    unsigned int core_count;
    unsigned int memory_count;
    atmi_memory_t* memories;
} atmi_device_t;

/* Both arrays are indexed by the value of an atmi_devtype_t. */
typedef struct {
    unsigned int device_count_by_type[ATMI_DEVTYPE_ALL];
    atmi_device_t* devices_by_type[ATMI_DEVTYPE_ALL];
} atmi_machine_t;

typedef struct {
    unsigned int node_id;
    atmi_devtype_t type;
    int device_id;
    unsigned long cu_mask;
} atmi_place_t;

/* An id of -1 means any. */
typedef struct {
    unsigned int node_id;
    atmi_devtype_t dev_type;
    int dev_id;
    int mem_id;
} atmi_mem_place_t;

#define ATMI_MEM_PLACE(type, id, mem) {0, type, id, mem}
#define ATMI_MEM_PLACE_CPU(node, id) {node, ATMI_DEVTYPE_CPU, id, -1}
#define ATMI_MEM_PLACE_GPU(node, id) {node, ATMI_DEVTYPE_GPU, id, -1}
#define ATMI_MEM_PLACE_CPU_MEM(node, id, mem) {node, ATMI_DEVTYPE_CPU, id, mem}
#define ATMI_MEM_PLACE_GPU_MEM(node, id, mem) {node, ATMI_DEVTYPE_GPU, id, mem}

typedef unsigned long atmi_task_handle_t;
typedef unsigned long atmi_taskgroup_handle_t;

/* Nanoseconds of CLOCK_MONOTONIC. */
typedef struct {
    unsigned long dispatch_time;
    unsigned long ready_time;
    unsigned long start_time;
    unsigned long end_time;
} atmi_tprofile_t;

typedef struct {
    atmi_state_t state;
    atmi_tprofile_t profile;
} atmi_task_t;

/* `requires` is a keyword from C++20 on. There, that field is called required_tasks. */
#if defined(__cplusplus) && (__cplusplus > 201703L || defined(__cpp_concepts))
#define KEEL_ATMI_REQUIRES required_tasks
#else
#define KEEL_ATMI_REQUIRES requires
#endif

#if defined(__cplusplus) && defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wc++2a-compat"
#elif defined(__cplusplus) && __GNUC__ >= 10
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wc++20-compat"
#endif

typedef struct {
    atmi_taskgroup_handle_t group;
    boolean groupable; /* has no effect */
    boolean profilable;
    boolean synchronous;
    int num_required;
    atmi_task_handle_t* KEEL_ATMI_REQUIRES;
    int num_required_groups;
    atmi_taskgroup_handle_t* required_groups;
    atmi_task_t* task_info; /* must stay valid until the copy has ended */
} atmi_cparm_t;

#if defined(__cplusplus) && (defined(__clang__) || __GNUC__ >= 10)
#pragma GCC diagnostic pop
#endif

/* Declares `name` as a pointer to fresh parameters for the default group. */
#define ATMI_CPARM(name)                                                                      \
    atmi_cparm_t name##_storage = {ATMI_DEFAULT_TASKGROUP_HANDLE, 0, 0, 0, 0, 0, 0, 0, 0}; \
    atmi_cparm_t* name = &name##_storage

#ifdef __cplusplus
extern "C" {
#endif

extern const atmi_place_t ATMI_DEFAULT_PLACE;
extern const atmi_taskgroup_handle_t ATMI_DEFAULT_TASKGROUP_HANDLE;
extern const atmi_task_handle_t ATMI_NULL_TASK_HANDLE;

#ifdef __cplusplus
}
#endif

#endif
