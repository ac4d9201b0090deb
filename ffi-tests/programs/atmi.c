/* ATMI's memory calls. It is compiled as C and as C++. */
#include <atmi_runtime.h>

#include "check.h"

#define GOOD(call) CHECK((call) == ATMI_STATUS_SUCCESS)
#define BAD(call, words) CHECK((call) == ATMI_STATUS_ERROR && strstr(keel_error_message(), words))

enum { SIZE = 3000001 };
static char ordinary[SIZE];
static char *pinned, *on_gpu;

static void the_machine_is_described(void) {
    const atmi_machine_t* machine = atmi_machine_get_info();
    CHECK(machine->device_count_by_type[ATMI_DEVTYPE_CPU] == 1 && machine->device_count_by_type[ATMI_DEVTYPE_DSP] == 0);
    CHECK(machine->device_count_by_type[ATMI_DEVTYPE_GPU] >= 1);
    CHECK(machine->devices_by_type[ATMI_DEVTYPE_CPU][0].memories[0].type == ATMI_MEMTYPE_FINE_GRAINED);
    CHECK(machine->devices_by_type[ATMI_DEVTYPE_GPU][0].core_count > 0);
    CHECK(machine->devices_by_type[ATMI_DEVTYPE_GPU][0].memories[0].capacity > SIZE);
}

static void blocking_copies_take_interior_pointers(void) {
    atmi_mem_place_t absent = ATMI_MEM_PLACE_GPU(0, 99), gpu = ATMI_MEM_PLACE_GPU_MEM(0, 0, 0);
    void* memory = NULL;
    memset(ordinary, 1, SIZE);
    GOOD(atmi_memcpy(on_gpu, ordinary, SIZE));
    GOOD(atmi_memcpy(on_gpu + 5, "ab", 2));
    GOOD(atmi_memcpy(pinned + 1, on_gpu + 4, 4));
    CHECK(memcmp(pinned + 1, "\1ab\1", 4) == 0);
    BAD(atmi_memcpy(on_gpu + 1, ordinary, SIZE), "overruns its target");
    BAD(atmi_memcpy(ordinary, pinned + 2, SIZE - 1), "overruns its source");
    BAD(atmi_malloc(&memory, 8, absent), "no device 99");
    BAD(atmi_malloc(&memory, (size_t)1 << 50, gpu), "out of memory");
    BAD(atmi_free(on_gpu + 1), "not an allocation");
    CHECK(memory == NULL);
}

static void tasks_wait_for_what_they_require(void) {
    atmi_taskgroup_handle_t ordered;
    atmi_task_handle_t upload;
    atmi_task_t up, down;
    ATMI_CPARM(first);
    ATMI_CPARM(second);
    ATMI_CPARM(third);
    GOOD(atmi_taskgroup_create(&ordered, true, ATMI_DEFAULT_PLACE));
    GOOD(atmi_taskgroup_wait(ordered));

    memset(pinned, 7, SIZE);
    first->profilable = second->profilable = ATMI_TRUE;
    first->task_info = &up;
    upload = atmi_memcpy_async(first, on_gpu, pinned, SIZE);
    second->group = ordered;
    second->task_info = &down;
    second->num_required = 1;
    second->KEEL_ATMI_REQUIRES = &upload;
    atmi_memcpy_async(second, ordinary, on_gpu, SIZE);
    third->num_required_groups = 1;
    third->required_groups = &ordered;
    third->synchronous = ATMI_TRUE;
    GOOD(atmi_task_wait(atmi_memcpy_async(third, pinned, "x", 1)));
    CHECK(pinned[0] == 'x' && ordinary[0] == 7 && ordinary[SIZE - 1] == 7);
    CHECK(up.state == ATMI_COMPLETED && down.state == ATMI_COMPLETED);
    CHECK(up.profile.dispatch_time <= up.profile.ready_time && up.profile.ready_time <= up.profile.start_time);
    CHECK(up.profile.start_time < up.profile.end_time && up.profile.end_time <= down.profile.start_time);

    /* The first handle stays good long after its record has been recycled. */
    first->task_info = NULL;
    first->profilable = ATMI_FALSE;
    for (int n = 0; n < 10000; ++n) atmi_memcpy_async(first, on_gpu, pinned, 1);
    GOOD(atmi_task_wait(upload));
    GOOD(atmi_taskgroup_wait(ATMI_DEFAULT_TASKGROUP_HANDLE));

    CHECK(atmi_memcpy_async(second, on_gpu, pinned, SIZE + 1) == ATMI_NULL_TASK_HANDLE && down.state == ATMI_FAILED);
    BAD(atmi_taskgroup_wait(ordered), "overruns");
    GOOD(atmi_taskgroup_release(ordered));
    BAD(atmi_taskgroup_wait(ordered), "not a task group");
    BAD(atmi_task_wait(ATMI_NULL_TASK_HANDLE), "failed");
}

int main(void) {
    atmi_mem_place_t cpu = ATMI_MEM_PLACE(ATMI_DEVTYPE_CPU, 0, 0), gpu = ATMI_MEM_PLACE(ATMI_DEVTYPE_GPU, 0, 0);
    CHECK(atmi_machine_get_info() == NULL);
    BAD(atmi_memcpy(ordinary, "a", 1), "atmi_init");
    for (int round = 0; round < 2; ++round) {
        GOOD(atmi_init(ATMI_DEVTYPE_ALL));
        GOOD(atmi_init(ATMI_DEVTYPE_ALL));
        GOOD(atmi_malloc((void**)&pinned, SIZE, cpu));
        GOOD(atmi_malloc((void**)&on_gpu, SIZE, gpu));
        the_machine_is_described();
        blocking_copies_take_interior_pointers();
        tasks_wait_for_what_they_require();
#ifdef __cplusplus
        atmi_taskgroup_handle_t group;
        GOOD(atmi_taskgroup_create(&group));
#endif
        GOOD(atmi_free(pinned));
        BAD(atmi_free(pinned), "not an allocation");
        GOOD(atmi_finalize());
    }
    puts("ok");
    return 0;
}
