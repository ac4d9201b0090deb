/* A libcuda for tests: several GPUs that copy and fill but run no kernel. It ends the program at a
 * misuse, such as a stale handle or a page that the GPU cannot reach. It reads these variables,
 * of which those marked * take a number for each GPU:
 *
 *   MOCK_GPUS             how many there are (1)
 *   MOCK_VERSION          the newest CUDA that the driver runs (99000)
 *   MOCK_INIT_STATUS      what cuInit returns (0)
 *   MOCK_CAPABILITY*      the compute capability (90)
 *   MOCK_PTX*             the architecture that kernels were compiled from, 0 if none fits (90)
 *   MOCK_MULTIPROCESSORS* (132)
 *   MOCK_MEBIBYTES*       the memory (4096)
 *   MOCK_PERCENT_TAKEN*   how much of it other processes hold (0)
 *   MOCK_EXCLUSIVE*       1 for the exclusive mode, 2 if another process has the GPU too (0)
 *   MOCK_LOG              1 prints every call (0)
 */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <unistd.h>

#include "memory.h"

typedef struct {
    unsigned long long context_id;
} Module;

static int most_contexts;

int mock_count(const char* name) {
    LOCKED;
    return *counter(name);
}

unsigned mock_contexts(void) {
    LOCKED;
    unsigned retained = 0;
    for (int gpu = 0; gpu < MOST_GPUS; ++gpu) {
        retained |= (unsigned)(contexts[gpu].references > 0) << gpu;
    }
    return retained;
}

int mock_most_contexts(void) { return most_contexts; }

int mock_current(void) {
    return context_stack[stack_top] ? (int)(context_stack[stack_top] - contexts) : -1;
}

/* A reset keeps the context's references and mapped pages, and destroys everything else. */
void mock_reset(int gpu) {
    LOCKED;
    for (int index = region_count - 1; index >= 0; --index) {
        if (regions[index].context_id && regions[index].context_id == contexts[gpu].id) {
            remove_region(&regions[index]);
        }
    }
    for (Stream* stream = &legacy_streams[gpu]; stream; stream = stream->next) {
        stream->last = NULL;
    }
    contexts[gpu].id = 0;
}

int cuInit(void) {
    CALL;
    return setting("MOCK_INIT_STATUS", SUCCESS);
}

int cuGetErrorString(int status, const char** text) {
    *text = status == DEVICE_UNAVAILABLE ? "the device is busy" : "the mock refuses";
    return SUCCESS;
}

int cuDriverGetVersion(int* version) {
    CALL;
    *version = setting("MOCK_VERSION", 99000);
    return SUCCESS;
}

int cuDeviceGetCount(int* count) {
    CALL;
    *count = setting("MOCK_GPUS", 1);
    return SUCCESS;
}

int cuDeviceGet(int* device, int ordinal) {
    CALL;
    *device = ordinal;
    return SUCCESS;
}

int cuDeviceGetName(char* name, int size, int gpu) {
    CALL;
    snprintf(name, (size_t)size, "Mock %d", gpu);
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char* address, int size, int gpu) {
    CALL;
    snprintf(address, (size_t)size, "FFFF:%02X:00.0", gpu);
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t* bytes, int gpu) {
    CALL;
    *bytes = memory_of(gpu);
    return SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int gpu) {
    CALL;
    enum { MULTIPROCESSORS = 16, COMPUTE_MODE = 20, MAJOR = 75, MINOR = 76, SHARED_BYTES = 97 };
    enum { EXCLUSIVE_PROCESS = 3 };
    const int capability = setting_of(gpu, "MOCK_CAPABILITY", 90);
    switch (attribute) {
        case MULTIPROCESSORS:
            *value = setting_of(gpu, "MOCK_MULTIPROCESSORS", 132);
            break;
        case COMPUTE_MODE:
            *value = setting_of(gpu, "MOCK_EXCLUSIVE", 0) ? EXCLUSIVE_PROCESS : 0;
            break;
        case MAJOR:
            *value = capability / 10;
            break;
        case MINOR:
            *value = capability % 10;
            break;
        case SHARED_BYTES:
            *value = 227 << 10;
            break;
        default:
            *value = 1;
    }
    return SUCCESS;
}

int cuDeviceCanAccessPeer(int* can) {
    CALL;
    *can = 1;
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(Context** context, int gpu) {
    CALL;
    static unsigned long long lives;
    if (setting_of(gpu, "MOCK_EXCLUSIVE", 0) == 2) {
        return DEVICE_UNAVAILABLE;
    }
    *context = &contexts[gpu];
    ++contexts[gpu].references;
    if (!contexts[gpu].id) {
        contexts[gpu].id = ++lives;
        note("context created");
    }
    if (__builtin_popcount(mock_contexts()) > most_contexts) {
        ++most_contexts;
    }
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int gpu) {
    CALL;
    REQUIRE(contexts[gpu].references > 0, "the context is not retained");
    if (--contexts[gpu].references == 0) {
        REQUIRE(mock_current() != gpu, "a destroyed context stays current");
        mock_reset(gpu);
    }
    return SUCCESS;
}

int cuDevicePrimaryCtxGetState(int gpu, unsigned* flags, int* is_active) {
    CALL;
    *flags = 0;
    *is_active = contexts[gpu].id != 0;
    return SUCCESS;
}

int cuCtxGetId(const Context* context, unsigned long long* id) {
    CALL;
    *id = context->id;
    return *id ? SUCCESS : CONTEXT_IS_DESTROYED;
}

int cuCtxGetCurrent(Context** context) {
    CALL;
    *context = context_stack[stack_top];
    return SUCCESS;
}

int cuCtxSetCurrent(Context* context) {
    CALL;
    context_stack[stack_top] = context;
    return SUCCESS;
}

int cuCtxPushCurrent_v2(Context* context) {
    CALL;
    context_stack[++stack_top] = context;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(Context** context) {
    CALL;
    REQUIRE(stack_top > 0, "no context was pushed");
    *context = context_stack[stack_top--];
    return SUCCESS;
}

int cuCtxGetDevice(int* gpu) {
    CALL;
    *gpu = mock_current();
    return *gpu < 0 ? INVALID_CONTEXT : SUCCESS;
}

int cuCtxEnablePeerAccess(const Context* peer) {
    CALL;
    current_id();
    enabled_peers[mock_current()] |= 1u << (peer - contexts);
    return SUCCESS;
}

int cuModuleLoadData(Module** module) {
    CALL;
    if (setting_of(mock_current(), "MOCK_PTX", 90) == 0) {
        return NO_BINARY_FOR_GPU;
    }
    *module = malloc(sizeof(Module));
    (*module)->context_id = current_id();
    return SUCCESS;
}

static atomic_int compilations;

static void tear_compiler_down(void) {
    REQUIRE(compilations == 0, "the compiler is torn down while it runs");
}

int cuLinkCreate_v2(void) { return SUCCESS; }
int cuLinkComplete(void) { return SUCCESS; }
int cuLinkDestroy(void) { return SUCCESS; }

/* Like the real compiler, it takes a while, and registers an exit handler on the way. */
int cuLinkAddData_v2(void) {
    ++compilations;
    atexit(tear_compiler_down);
    { CALL; }
    usleep(200000);
    --compilations;
    return SUCCESS;
}

/* A function is only its module. */
int cuModuleGetFunction(Module** function, Module* module) {
    CALL;
    REQUIRE(module->context_id == current_id(), "the module is not of the current context");
    *function = module;
    return SUCCESS;
}

int cuFuncGetAttribute(int* value, int attribute) {
    CALL;
    enum { PTX_VERSION = 5 };
    *value = attribute == PTX_VERSION ? setting_of(mock_current(), "MOCK_PTX", 90) : 0;
    return SUCCESS;
}

int cuFuncSetAttribute(void) {
    CALL;
    return SUCCESS;
}

int cuTensorMapEncodeTiled(void) { return 0; }

int cuOccupancyMaxActiveClusters(int* count) {
    CALL;
    *count = 16;
    return SUCCESS;
}

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void* stream;
    const struct {
        int id;
        char rest[68];
    }* attributes;
    unsigned attribute_count;
} LaunchConfig;

int cuLaunchKernelEx(const LaunchConfig* config, const Module* function) {
    CALL;
    enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
    static char untouched;
    REQUIRE(function->context_id == current_id(), "the kernel is not of the current context");
    for (unsigned index = 0; index < config->attribute_count; ++index) {
        if (config->attributes[index].id == PROGRAMMATIC_STREAM_SERIALIZATION) {
            note("early launch");
        }
    }
    enqueue(config->stream, NULL, (Effect){&untouched, 0, NULL, 0, 0, 0, 1});
    return SUCCESS;
}
