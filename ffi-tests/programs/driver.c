/* Keel on the mock driver. The argument names the case, and tests/driver.rs sets up its machine. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "mock-cuda/mock.h"

enum { MIB = 1 << 20 };

typedef struct {
    keel_buffer* buffer;
    keel_view view;
} Matrix;

static Matrix make_of(keel_device device, keel_type type, size_t rows, size_t cols,
                      uint32_t flags) {
    Matrix matrix;
    OK(keel_buffer_create(device, type, rows, cols, flags, &matrix.buffer));
    OK(keel_buffer_get_view(matrix.buffer, &matrix.view));
    return matrix;
}

static Matrix make(keel_device device, size_t bytes) {
    return make_of(device, KEEL_TYPE_BYTE, 1, bytes, KEEL_BUFFER_UNINITIALIZED);
}

static void fill(Matrix matrix, char value) { OK(keel_memory_fill(&matrix.view, &value, 1)); }

static char last_byte(keel_view view) {
    char value = 0;
    const keel_view host = {&value, 1, 1, 1, KEEL_TYPE_BYTE, KEEL_DEVICE_CPU};
    view.data = (char*)view.data + (view.rows - 1) * view.stride + view.cols - 1;
    view.rows = 1;
    view.cols = 1;
    OK(keel_memory_copy(&host, &view));
    return value;
}

static keel_stream* use(keel_status (*get)(keel_device, keel_stream**)) {
    keel_stream* stream;
    OK(get(0, &stream));
    OK(keel_stream_set_current(stream));
    return stream;
}

static keel_pool_stats stats(void) {
    keel_pool_stats result;
    OK(keel_pool_get_stats(0, KEEL_POOL_DEVICE, &result, sizeof result));
    return result;
}

static int driver_allocations(void) {
    return mock_count("cuMemAlloc_v2") + mock_count("cuMemCreate");
}

static int host_waits(void) {
    return mock_count("cuStreamSynchronize") + mock_count("cuEventSynchronize");
}

static void product(void) {
    keel_buffer* buffers[2];
    keel_view views[2];
    keel_status status = KEEL_OK;
    for (int n = 0; n < 2 && !status; ++n) {
        status = keel_buffer_create(KEEL_DEVICE_DEFAULT, KEEL_TYPE_F64, 4, 4, 0, &buffers[n]);
        CHECK(status || keel_buffer_get_view(buffers[n], &views[n]) == KEEL_OK);
    }
    if (status || (status = keel_matrix_multiply(&views[0], &views[1], &views[1], 0, 1, 0))) {
        printf("%s: %s\n", keel_status_name(status), keel_error_message());
    } else {
        printf("worked on %d\n", views[0].device);
    }
}

static void select_gpu(void) {
    keel_device device, again;
    if (keel_device_select(&device)) {
        CHECK(mock_contexts() == 0 && mock_current() == -1);
        printf("code %u: %s\n", (unsigned)keel_error_cuda_code(), keel_error_message());
        return;
    }
    const int created = mock_count("context created");
    fill(make(KEEL_DEVICE_DEFAULT, MIB), 1);
    OK(keel_device_select(&again));
    CHECK(again == device && mock_current() == device && mock_contexts() == 1u << device);
    printf("GPU %d, of %d tried and %d at once\n", device, created, mock_most_contexts());
}

static void describing_keeps_no_gpu(void) {
    for (keel_device gpu = 0; gpu < 2; ++gpu) {
        keel_device_info info;
        OK(keel_device_get_info(gpu, &info, sizeof info));
        CHECK(info.name[5] == '0' + gpu && info.free_memory == info.total_memory);
    }
    CHECK(mock_contexts() == 0 && mock_current() == -1);
}

static void early_launches(void) {
    const Matrix matrix = make_of(0, KEEL_TYPE_F32, 8, 7, 0);
    OK(keel_matrix_map(&matrix.view, KEEL_MAP_SHIFT, &matrix.view, 1, 1, 0));
    printf("%d\n", mock_count("early launch"));
}

static void peer_copies(void) {
    keel_swap_manager* manager;
    keel_swap_buffer* swapped;
    keel_swap_lease* lease;
    const Matrix far = make_of(1, KEEL_TYPE_BYTE, 8, 7, 0);
    const Matrix pitched = make_of(1, KEEL_TYPE_BYTE, 8, 7, KEEL_BUFFER_PITCHED);
    Matrix leased = {NULL, {0}};
    OK(keel_swap_manager_create(0, 64 * MIB, NULL, &manager));
    OK(keel_swap_buffer_create(manager, KEEL_TYPE_BYTE, 8, 7, &swapped));
    OK(keel_swap_buffer_acquire(swapped, KEEL_ACCESS_OVERWRITE, &leased.view, &lease));
    CHECK(!mock_can_reach(1, leased.view.data));
    fill(leased, 5);
    OK(keel_memory_copy(&far.view, &leased.view));
    OK(keel_memory_copy(&pitched.view, &leased.view));
    fill(leased, 6);
    CHECK(last_byte(far.view) == 5 && last_byte(pitched.view) == 5);
    OK(keel_memory_copy(&leased.view, &pitched.view));
    CHECK(last_byte(leased.view) == 5);
    /* The caller's kernels on either GPU may read the other's buffers, old and new. */
    CHECK(mock_can_reach(0, far.view.data) && mock_can_reach(1, make(0, 8).view.data));
    CHECK(!mock_can_reach(2, far.view.data) && mock_contexts() == 3);
}

static int pending_at_return = -1;

static void note_return(void* tensor) {
    (void)tensor;
    pending_at_return = mock_pending();
}

static void a_lent_pinned_tensor_outlasts_its_upload(void) {
    enum { CUDA_HOST = 3, FLOAT = 2 };
    const Matrix pinned = make_of(0, KEEL_TYPE_F32, 1, 4, KEEL_BUFFER_PINNED);
    const Matrix target = make_of(0, KEEL_TYPE_F32, 1, 4, 0);
    int64_t shape = 4;
    /* DLManagedTensorVersioned */
    struct {
        uint32_t major, minor;
        void* owner;
        void (*deleter)(void*);
        uint64_t flags;
        void* data;
        int32_t device_type, device, dimensions;
        uint8_t type, bits;
        uint16_t lanes;
        int64_t *shape, *strides;
        uint64_t offset;
    } tensor = {1,  0, NULL,   note_return, 0, pinned.view.data, CUDA_HOST, 0, 1, FLOAT,
                32, 1, &shape, NULL,        0};
    Matrix lent;
    mock_stall(1);
    OK(keel_dlpack_import(&tensor, &lent.buffer));
    OK(keel_buffer_get_view(lent.buffer, &lent.view));
    OK(keel_memory_copy_async(&target.view, &lent.view));
    CHECK(mock_pending() > 0);
    keel_buffer_free(lent.buffer);
    CHECK(pending_at_return == 0);
}

static void a_captured_graph_keeps_its_memory(void) {
    void* handle;
    OK(keel_stream_get_cuda_stream(use(keel_stream_create), &handle));
    const Matrix kept = make(0, MIB);
    fill(kept, 1);
    mock_stall(1);
    mock_begin_capture(handle);
    /* The second makes the pool grow. */
    const Matrix scratch = make(0, MIB);
    const Matrix large = make(0, 300 * MIB);
    OK(keel_memory_copy(&scratch.view, &kept.view));
    keel_buffer_free(scratch.buffer);
    keel_buffer_free(large.buffer);
    OK(keel_pool_trim(0, KEEL_POOL_DEVICE));
    FAILS(keel_device_synchronize(0), KEEL_ERROR_INVALID_ARGUMENT, "being captured");
    void* graph = mock_end_capture(handle);
    CHECK(graph);

    OK(keel_device_synchronize(0));
    const Matrix later = make(0, MIB);
    CHECK(later.view.data != scratch.view.data && later.view.data != large.view.data);
    CHECK(stats().in_use == 303 * MIB);
    mock_destroy_graph(graph);
    CHECK(stats().in_use == 2 * MIB);
}

static void a_reset_gpu_starts_anew(void) {
    keel_stream* old_stream = use(keel_stream_create);
    for (int life = 0; life < 3; ++life) {
        const Matrix pinned =
            make_of(KEEL_DEVICE_DEFAULT, KEEL_TYPE_BYTE, 1, 8, KEEL_BUFFER_PINNED);
        const Matrix numbers = make_of(KEEL_DEVICE_DEFAULT, KEEL_TYPE_F32, 8, 7, 0);
        const Matrix bytes = make_of(KEEL_DEVICE_DEFAULT, KEEL_TYPE_BYTE, 1, 50 * MIB, 0);
        OK(keel_matrix_map(&numbers.view, KEEL_MAP_SHIFT, &numbers.view, 1, 1, 0));
        fill(bytes, 3);
        CHECK(last_byte(bytes.view) == 3 && mock_held(0) < 64 * MIB);
        keel_buffer_free(bytes.buffer);
        mock_reset(0);
        FAILS(keel_stream_synchronize(old_stream), KEEL_ERROR_DEVICE_UNAVAILABLE, "was reset");
        keel_buffer_free(numbers.buffer);
        keel_buffer_free(pinned.buffer);
    }
    keel_stream_free(old_stream);
}

/* The host runs far ahead of the GPU, as it does in training. */
static void varying_sizes_take_no_driver_call(void) {
    enum { LAYERS = 40 };
    int allocations = 0, waits = 0;
    keel_stream_free(use(keel_stream_get_per_thread));
    mock_stall(1);
    for (size_t step = 0; step < 200; ++step) {
        const size_t frames = 100 + step * 37 % 101;
        Matrix activations[LAYERS];
        if (step == 101) {
            allocations = driver_allocations();
            waits = host_waits();
        }
        for (size_t layer = 0; layer < LAYERS; ++layer) {
            const Matrix temporary = make(0, frames * 1000 * (1 + layer % 7));
            activations[layer] = make(0, frames * 4096 * (1 + layer * 5 % 23));
            keel_buffer_free(temporary.buffer);
        }
        for (size_t layer = 0; layer < LAYERS; ++layer) {
            keel_buffer_free(activations[layer * 7 % LAYERS].buffer);
        }
    }
    CHECK(driver_allocations() == allocations && host_waits() == waits);
    CHECK(mock_held(0) == stats().cached && mock_held(0) <= stats().peak_in_use / 10 * 13);
    OK(keel_pool_trim(0, KEEL_POOL_DEVICE));
    CHECK(mock_held(0) == 0);
}

static void a_few_large_buffers_take_no_more_memory(void) {
    enum { BUFFERS = 4, STEPS = 60 };
    Matrix live[BUFFERS] = {0};
    int allocations = 0;
    for (int round = 0; round < 6; ++round) {
        allocations = driver_allocations();
        srand(3);
        for (int step = 0; step < STEPS; ++step) {
            Matrix* slot = &live[rand() % BUFFERS];
            const Matrix resized = make(0, (size_t)(1 + rand() % 200) * MIB);
            keel_buffer_free(slot->buffer);
            *slot = resized;
            CHECK(mock_can_reach(0, (char*)resized.view.data + resized.view.cols - 1));
            CHECK(mock_held(0) <= stats().peak_in_use / 10 * 13);
        }
    }
    CHECK(driver_allocations() == allocations && mock_count("cuMemRetainAllocationHandle") > 0);
}

static void a_full_gpu_gets_the_cache_back(void) {
    keel_buffer* refused;
    const Matrix first = make(0, 24 * MIB), kept = make(0, 2 * MIB), second = make(0, 24 * MIB);
    fill(kept, 7);
    keel_buffer_free(first.buffer);
    keel_buffer_free(second.buffer);
    const Matrix most = make(0, 60 * MIB);
    FAILS(keel_buffer_create(0, KEEL_TYPE_BYTE, 1, 8 * MIB, 0, &refused), KEEL_ERROR_OUT_OF_MEMORY,
          "are free");
    fill(most, 8);
    CHECK(last_byte(kept.view) == 7 && last_byte(most.view) == 8);
}

/* Each round's memory is still being read on one stream when the other asks for as much. */
static void streams_share_memory_in_order(void) {
    enum { ROUNDS = 40, BYTES = 100 * MIB };
    keel_stream* streams[2];
    const Matrix seen = make(0, ROUNDS);
    streams[0] = use(keel_stream_create);
    streams[1] = use(keel_stream_create);
    mock_stall(1);
    for (int round = 0; round < ROUNDS; ++round) {
        keel_view target = seen.view;
        OK(keel_stream_set_current(streams[round % 2]));
        Matrix temporary = make(0, BYTES);
        temporary.view.cols = 1;
        fill(temporary, (char)round);
        target.data = (char*)target.data + round;
        target.cols = 1;
        OK(keel_memory_copy(&target, &temporary.view));
        keel_buffer_free(temporary.buffer);
    }
    CHECK(host_waits() == 0 && mock_held(0) <= 256 * MIB);
    /* Waiting for the later stream first runs as little of the other as the waits allow. */
    OK(keel_stream_synchronize(streams[1]));
    OK(keel_stream_synchronize(streams[0]));
    for (int round = 0; round < ROUNDS; ++round) {
        CHECK(((char*)seen.view.data)[round] == round);
    }
}

static void stream_ordered_buffers_wait_for_no_other_stream(void) {
    const uint32_t flags = KEEL_BUFFER_UNINITIALIZED | KEEL_BUFFER_STREAM_ORDERED;
    keel_stream* busy = use(keel_stream_create);
    mock_stall(1);
    fill(make(0, 1), 1);
    keel_stream* own = use(keel_stream_create);
    for (int round = 0; round < 20; ++round) {
        Matrix temporary = make_of(0, KEEL_TYPE_BYTE, 1, 100 * MIB, flags);
        temporary.view.cols = 1;
        fill(temporary, 2);
        keel_buffer_free(temporary.buffer);
    }
    CHECK(mock_count("cuStreamWaitEvent") == 0 && mock_held(0) <= 130 * MIB);

    /* Freed on another stream than its own, it waits for both. */
    const Matrix handed_over = make_of(0, KEEL_TYPE_BYTE, 1, 100 * MIB, flags);
    OK(keel_stream_set_current(busy));
    keel_buffer_free(handed_over.buffer);
    OK(keel_stream_set_current(own));
    CHECK(make_of(0, KEEL_TYPE_BYTE, 1, 100 * MIB, flags).view.data != handed_over.view.data);
}

static void* decode(void* mark) {
    keel_stream* stream = use(keel_stream_get_per_thread);
    char* host = malloc(8 * MIB);
    const keel_view pageable = {host, 1, 8 * MIB, 8 * MIB, KEEL_TYPE_BYTE, KEEL_DEVICE_CPU};
    const Matrix kept = make(0, 8 * MIB);
    for (int round = 0; round < 300; ++round) {
        const Matrix first = make(0, 4096), second = make(0, 4096);
        fill(first, *(char*)mark);
        OK(keel_memory_copy(&second.view, &first.view));
        keel_buffer_free(first.buffer);
        if (round % 10 == 0) {
            CHECK(last_byte(second.view) == *(char*)mark);
        }
        if (round % 50 == 0) {
            memset(host, round, 8 * MIB);
            OK(keel_memory_copy(&kept.view, &pageable));
            CHECK(last_byte(kept.view) == (char)round);
        }
        keel_buffer_free(second.buffer);
    }
    free(host);
    keel_stream_free(stream);
    return NULL;
}

static void threads_keep_off_the_legacy_stream(void) {
    char marks[] = {1, 2, 3, 4};
    pthread_t threads[sizeof marks];
    for (size_t n = 0; n < sizeof marks; ++n) {
        CHECK(pthread_create(&threads[n], NULL, decode, &marks[n]) == 0);
    }
    for (size_t n = 0; n < sizeof marks; ++n) {
        pthread_join(threads[n], NULL);
    }
    CHECK(mock_count("legacy stream") == 0 && mock_count("cuMemHostAlloc") > 0);
    CHECK(mock_held(0) <= 256 * MIB);
}

static pthread_barrier_t turn;

static void* fill_on_the_legacy_stream(void* matrix) {
    fill(*(const Matrix*)matrix, 2);
    return NULL;
}

static void a_wait_covers_held_calls_that_another_thread_submitted(void) {
    keel_stream* stream = use(keel_stream_get_per_thread);
    Matrix bytes = make(0, 8);
    mock_stall(1);
    OK(keel_program_set_deferred(1));
    const int legacy_uses = mock_count("legacy stream");
    fill(bytes, 1);
    CHECK(last_byte(bytes.view) == 1 && mock_count("legacy stream") == legacy_uses);

    /* The other thread cannot name our stream, so it puts our fill on the legacy one. */
    fill(bytes, 3);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fill_on_the_legacy_stream, &bytes) == 0);
    pthread_join(thread, NULL);
    CHECK(mock_pending() > 0);
    OK(keel_stream_synchronize(stream));
    CHECK(mock_pending() == 0 && last_byte(bytes.view) == 2);
    keel_stream_free(stream);
}

static void* fuse_two_calls(void* unused) {
    const Matrix matrix = make_of(0, KEEL_TYPE_F32, 1024, 1024, KEEL_BUFFER_UNINITIALIZED);
    OK(keel_program_set_deferred(1));
    OK(keel_matrix_map(&matrix.view, KEEL_MAP_EXP, &matrix.view, 1, 0, 0));
    OK(keel_matrix_map(&matrix.view, KEEL_MAP_TANH, &matrix.view, 1, 0, 0));
    OK(keel_program_set_deferred(0));
    keel_buffer_free(matrix.buffer);
    return unused;
}

static void exit_waits_for_a_kernel_that_another_thread_asked_for(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fuse_two_calls, NULL) == 0);
    pthread_join(thread, NULL);
    for (int polls = 0; mock_count("cuLinkAddData_v2") == 0; ++polls) {
        CHECK(polls < 60000);
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
}

static void a_call_asks_once_about_a_reset(void) {
    const Matrix matrix = make_of(0, KEEL_TYPE_F32, 8, 8, 0);
    const keel_view inputs[] = {matrix.view, matrix.view};
    const int before = mock_count("cuCtxGetId");
    OK(keel_matrix_map(&matrix.view, KEEL_MAP_MULTIPLY, inputs, 2, 0, 0));
    CHECK(mock_count("cuCtxGetId") == before + 1);
    keel_buffer_free(matrix.buffer);
}

static Matrix handed_over;

static void* write_and_sleep(void* unused) {
    keel_stream_free(use(keel_stream_get_per_thread));
    fill(handed_over, 9);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return unused;
}

static void a_sleeping_threads_work_is_waited_for(void) {
    pthread_t thread;
    keel_stream* stream = use(keel_stream_create);
    handed_over = make(0, MIB);
    mock_stall(1);
    pthread_barrier_init(&turn, NULL, 2);
    CHECK(pthread_create(&thread, NULL, write_and_sleep, NULL) == 0);
    pthread_barrier_wait(&turn);
    keel_buffer_free(handed_over.buffer);
    CHECK(make(0, MIB).view.data != handed_over.view.data && mock_pending() == 1);
    OK(keel_device_synchronize(0));
    CHECK(mock_pending() == 0);
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
    keel_stream_free(stream);
}

static void a_child_leaves_the_gpu_alone(void) {
    int status;
    keel_stream* stream = use(keel_stream_create);
    const Matrix matrix = make(0, 8);
    keel_buffer_free(make(0, 8).buffer);
    fill(matrix, 4);
    if (fork() == 0) {
        keel_buffer* refused;
        const int calls = mock_count("cuCtxGetCurrent");
        FAILS(keel_buffer_create(0, KEEL_TYPE_BYTE, 1, 8, KEEL_BUFFER_UNINITIALIZED, &refused),
              KEEL_ERROR_DEVICE_UNAVAILABLE, "forked");
        keel_buffer_free(matrix.buffer);
        keel_pool_trim(0, KEEL_POOL_DEVICE);
        keel_stream_free(stream);
        CHECK(last_byte(make_of(KEEL_DEVICE_CPU, KEEL_TYPE_BYTE, 1, 8, 0).view) == 0);
        _exit(mock_count("cuCtxGetCurrent") != calls || mock_count("cuMemUnmap") != 0);
    }
    CHECK(wait(&status) > 0 && status == 0 && last_byte(matrix.view) == 4);
}

static void a_copy_onto_itself_does_nothing(void) {
    const Matrix matrix =
        make_of(0, KEEL_TYPE_F32, 8, 7, KEEL_BUFFER_PITCHED | KEEL_BUFFER_UNINITIALIZED);
    mock_stall(1);
    OK(keel_memory_copy(&matrix.view, &matrix.view));
    OK(keel_memory_copy_async(&matrix.view, &matrix.view));
    OK(keel_matrix_copy(&matrix.view, &matrix.view));
    CHECK(mock_pending() == 0);
}

#define CASE(name) {#name, name}

int main(int count, char** words) {
    static const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {
        CASE(product),
        CASE(select_gpu),
        CASE(describing_keeps_no_gpu),
        CASE(early_launches),
        CASE(peer_copies),
        CASE(a_lent_pinned_tensor_outlasts_its_upload),
        CASE(a_captured_graph_keeps_its_memory),
        CASE(a_reset_gpu_starts_anew),
        CASE(varying_sizes_take_no_driver_call),
        CASE(a_few_large_buffers_take_no_more_memory),
        CASE(a_full_gpu_gets_the_cache_back),
        CASE(streams_share_memory_in_order),
        CASE(stream_ordered_buffers_wait_for_no_other_stream),
        CASE(threads_keep_off_the_legacy_stream),
        CASE(a_wait_covers_held_calls_that_another_thread_submitted),
        CASE(exit_waits_for_a_kernel_that_another_thread_asked_for),
        CASE(a_call_asks_once_about_a_reset),
        CASE(a_sleeping_threads_work_is_waited_for),
        CASE(a_child_leaves_the_gpu_alone),
        CASE(a_copy_onto_itself_does_nothing),
    };
    for (size_t n = 0; count == 2 && n < sizeof cases / sizeof *cases; ++n) {
        if (strcmp(cases[n].name, words[1]) == 0) {
            cases[n].run();
            return 0;
        }
    }
    return 2;
}
