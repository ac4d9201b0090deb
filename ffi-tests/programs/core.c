/* Devices, memory, streams and the profile, from C. */
#define _POSIX_C_SOURCE 200809L
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static keel_view host(float* data, size_t rows, size_t cols) {
    keel_view view = {data, rows, cols, cols, KEEL_TYPE_F32, KEEL_DEVICE_CPU};
    return view;
}

static keel_buffer* create(size_t rows, size_t cols, uint32_t flags, keel_view* view) {
    keel_buffer* buffer;
    OK(keel_buffer_create(KEEL_DEVICE_DEFAULT, KEEL_TYPE_F32, rows, cols, flags, &buffer));
    OK(keel_buffer_get_view(buffer, view));
    return buffer;
}

static void devices(void) {
    char version[32];
    keel_device device, named;
    keel_device_info info;
    sprintf(version, "%d.%d.%d", KEEL_VERSION_MAJOR, KEEL_VERSION_MINOR, KEEL_VERSION_PATCH);
    CHECK(strcmp(version, keel_version()) == 0);
    OK(keel_device_get_default(&device));
    OK(keel_device_open(getenv("KEEL_DEVICE"), &named));
    CHECK(device == named);
    OK(keel_device_get_info(device, &info, sizeof info));
    CHECK(info.name[0] && info.free_memory <= info.total_memory);
    CHECK((info.compute_capability > 0) == (device != KEEL_DEVICE_CPU));
    FAILS(keel_device_open("cuda:99", &named), KEEL_ERROR_DEVICE_UNAVAILABLE, "no usable GPU");
    FAILS(keel_device_open("tpu", &named), KEEL_ERROR_INVALID_ARGUMENT, "`tpu`");
    CHECK(device == named);
}

static void pitched_copies_and_fills(void) {
    float values[6] = {1, 2, 3, 4, 5, 6}, nine = 9;
    const float expected[6] = {1, 9, 3, 4, 9, 6};
    keel_view matrix, column, on_host = host(values, 2, 3);
    keel_profile_entry entries[8];
    size_t count;
    keel_buffer* buffer = create(2, 3, KEEL_BUFFER_PITCHED, &matrix);
    CHECK(matrix.stride > matrix.cols);
    OK(keel_memory_copy(&matrix, &on_host));
    column = matrix;
    column.data = (float*)matrix.data + 1;
    column.cols = 1;
    keel_profile_set_enabled(1);
    OK(keel_memory_fill(&column, &nine, sizeof nine));
    keel_profile_set_enabled(0);
    OK(keel_memory_copy(&on_host, &matrix));
    CHECK(memcmp(values, expected, sizeof values) == 0);
    OK(keel_profile_read(entries, 8, &count));
    CHECK(count == 1 && strcmp(entries[0].name, "fill") == 0 && entries[0].calls == 1);
    FAILS(keel_memory_copy(&column, &on_host), KEEL_ERROR_INVALID_ARGUMENT, "2 x 1");
    keel_buffer_free(buffer);
}

static void two_streams(void) {
    const float seven = 7;
    keel_stream *producer, *consumer;
    keel_event* filled;
    keel_view on_device, pinned;
    keel_buffer *device_buffer, *pinned_buffer = create(1, 1000, KEEL_BUFFER_PINNED, &pinned);
    OK(keel_stream_create(KEEL_DEVICE_DEFAULT, &producer));
    OK(keel_stream_create(KEEL_DEVICE_DEFAULT, &consumer));
    OK(keel_stream_set_current(producer));
    device_buffer = create(1, 1000, 0, &on_device);
    OK(keel_memory_fill(&on_device, &seven, sizeof seven));
    OK(keel_event_record(producer, 0, &filled));
    OK(keel_stream_wait_event(consumer, filled));
    keel_event_free(filled);
    OK(keel_stream_set_current(consumer));
    OK(keel_memory_copy_async(&pinned, &on_device));
    keel_buffer_free(device_buffer);
    OK(keel_stream_synchronize(consumer));
    CHECK(((float*)pinned.data)[999] == 7);
    keel_buffer_free(pinned_buffer);
    keel_stream_free(producer);
    keel_stream_free(consumer);
}

static void refusals(void) {
    keel_buffer* buffer = NULL;
    keel_pool_stats stats;
    keel_view null_data = host(NULL, 1, 1);
    const keel_device on = KEEL_DEVICE_DEFAULT;
    FAILS(keel_buffer_create(on, KEEL_TYPE_F32, 1, 1, 0, NULL), KEEL_ERROR_INVALID_ARGUMENT,
          "keel_buffer_create: `buffer` is null");
    FAILS(keel_buffer_create(on, 99, 1, 1, 0, &buffer), KEEL_ERROR_INVALID_ARGUMENT, "99");
    FAILS(keel_buffer_create(-7, KEEL_TYPE_F32, 1, 1, 0, &buffer), KEEL_ERROR_INVALID_ARGUMENT, "-7");
    FAILS(keel_buffer_create(on, KEEL_TYPE_F64, SIZE_MAX / 2, 3, 0, &buffer), KEEL_ERROR_INVALID_ARGUMENT, "exceed");
    FAILS(keel_buffer_create(on, KEEL_TYPE_F64, 1 << 22, 1 << 22, 0, &buffer), KEEL_ERROR_OUT_OF_MEMORY, "free");
    FAILS(keel_memory_copy(&null_data, &null_data), KEEL_ERROR_INVALID_ARGUMENT, "null");
    FAILS(keel_stream_synchronize(NULL), KEEL_ERROR_INVALID_ARGUMENT, "null");
    FAILS(keel_pool_get_stats(on, KEEL_POOL_DEVICE, &stats, 4096), KEEL_ERROR_INVALID_ARGUMENT, "4096");
    OK(keel_pool_set_cap(on, KEEL_POOL_DEVICE, 1000));
    FAILS(keel_buffer_create(on, KEEL_TYPE_BYTE, 1, 2000, 0, &buffer), KEEL_ERROR_OUT_OF_MEMORY, "cap");
    OK(keel_pool_set_cap(on, KEEL_POOL_DEVICE, SIZE_MAX));
    OK(keel_pool_get_stats(on, KEEL_POOL_DEVICE, &stats, sizeof stats));
    CHECK(buffer == NULL && stats.in_use == 0);
    keel_buffer_free(NULL);
}

/* A child gets an error from the GPU, and fresh threads on the CPU. */
static void after_fork(void) {
    keel_view view;
    keel_buffer* buffer = create(2000, 2000, 0, &view);
    int status;
    const pid_t child = fork();
    if (child == 0) {
        const float one = 1;
        const keel_status filled = keel_memory_fill(&view, &one, sizeof one);
        keel_buffer_free(buffer);
        _exit(filled != (view.device == KEEL_DEVICE_CPU ? KEEL_OK : KEEL_ERROR_DEVICE_UNAVAILABLE));
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    keel_buffer_free(buffer);
}

int main(void) {
    devices();
    pitched_copies_and_fills();
    two_streams();
    refusals();
    after_fork();
    puts("ok");
    return 0;
}
