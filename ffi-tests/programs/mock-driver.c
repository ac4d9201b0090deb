/* A libcuda.so.1 with one GPU that computes nothing. The macros VERSION, CAPABILITY and
 * INIT_STATUS say what it reports. */
#include <stdlib.h>
#include <string.h>

#define SUCCEEDS(name) \
    int name(void) { return 0; }
#define GIVES(name, type, value) \
    int name(type* result) { return *result = value, 0; }

static char handle;

int cuInit(void) { return INIT_STATUS; }
GIVES(cuDriverGetVersion, int, VERSION)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceTotalMem_v2, size_t, 1 << 30)
GIVES(cuDevicePrimaryCtxRetain, void*, &handle)
GIVES(cuCtxGetCurrent, void*, &handle)
GIVES(cuModuleLoadData, void*, &handle)
GIVES(cuModuleGetFunction, void*, &handle)
GIVES(cuEventCreate, void*, &handle)
GIVES(cuFuncGetAttribute, int, 0)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuStreamSynchronize)

int cuGetErrorString(int status, const char** text) { return (void)status, *text = "the mock refuses", 0; }
int cuDeviceGetName(char* name) { return strcpy(name, "Mock"), 0; }
int cuDeviceGetPCIBusId(char* address) { return strcpy(address, "0000:00:00.0"), 0; }
int cuMemAlloc_v2(void** memory, size_t bytes) { return *memory = malloc(bytes), 0; }

int cuDeviceGetAttribute(int* value, int attribute) {
    enum { MAJOR = 75, MINOR = 76 };
    return *value = attribute == MAJOR ? CAPABILITY / 10 : attribute == MINOR ? CAPABILITY % 10 : 1, 0;
}
