/* Keel's C interface. Generated from crates/keel-capi by `cargo xtask header`; do not edit.
 *
 * - A call that can fail returns a keel_status, 0 being success. keel_error_message() then says
 *   what was wrong. Outputs are untouched when a call fails.
 * - A null pointer is an error unless the call allows it. Every other pointer must be valid for
 *   its type and stated length. keel_*_free accepts null.
 * - Every call is safe from any thread. A handle must not be freed while a call is using it.
 * - Work runs on the calling thread's current stream for the device. On a GPU a call returns once
 *   the work is queued, unless it hands data to the host. On the CPU the work is done by then.
 * - Structs may grow at their end. Pass sizeof as asked, and old programs keep working.
 */

#ifndef KEEL_H
#define KEEL_H

#include <stddef.h>
#include <stdint.h>

#define KEEL_VERSION_MAJOR 0
#define KEEL_VERSION_MINOR 1
#define KEEL_VERSION_PATCH 0

/**
 * A buffer flag: rows start on aligned addresses, so the stride may exceed the columns.
 */
#define KEEL_BUFFER_PITCHED 1

/**
 * A buffer flag: host memory that the device can copy asynchronously.
 */
#define KEEL_BUFFER_PINNED 2

/**
 * A buffer flag: the contents are left undefined rather than set to zero.
 */
#define KEEL_BUFFER_UNINITIALIZED 4

/**
 * The owner of pooled memory, whose address never changes.
 */
typedef struct keel_buffer keel_buffer;

/**
 * A point in a stream.
 */
typedef struct keel_event keel_event;

/**
 * A handle to a queue whose work runs in order.
 */
typedef struct keel_stream keel_stream;

/**
 * `KEEL_OK` or one of `KEEL_ERROR_*`. The numbers never change.
 */
typedef int32_t keel_status;

/**
 * `KEEL_DEVICE_CPU`, `KEEL_DEVICE_DEFAULT`, or a GPU's CUDA ordinal. A GPU opens on first use.
 */
typedef int32_t keel_device;

/**
 * A description of a device.
 */
typedef struct keel_device_info {
  /**
   * The model of the GPU or processor.
   */
  char name[256];
  /**
   * Bytes of memory that no process uses. What Keel's pools have cached is not free.
   */
  size_t free_memory;
  /**
   * Bytes of memory installed.
   */
  size_t total_memory;
  /**
   * The compute capability as 10 * major + minor; 0 for the CPU.
   */
  int32_t compute_capability;
  /**
   * Streaming multiprocessors; 0 for the CPU.
   */
  int32_t multiprocessors;
} keel_device_info;

/**
 * One of `KEEL_TYPE_*`.
 */
typedef int32_t keel_type;

/**
 * Rows of elements in memory that belongs to a buffer or to the caller. It never grows.
 */
typedef struct keel_view {
  /**
   * The first element. It may be null if there is none.
   */
  void *data;
  /**
   * Number of rows.
   */
  size_t rows;
  /**
   * Elements in a row.
   */
  size_t cols;
  /**
   * Elements from one row to the next.
   */
  size_t stride;
  /**
   * The elements' type.
   */
  keel_type type;
  /**
   * Where the memory is; `KEEL_DEVICE_CPU` for any host memory.
   */
  keel_device device;
} keel_view;

/**
 * One of `KEEL_POOL_*`.
 */
typedef int32_t keel_pool;

/**
 * A pool's numbers. Sizes are in bytes and include rounding.
 */
typedef struct keel_pool_stats {
  /**
   * Held by live buffers.
   */
  size_t in_use;
  /**
   * Freed, and kept for reuse.
   */
  size_t cached;
  /**
   * The most that was in use at once.
   */
  size_t peak_in_use;
  /**
   * Requests served.
   */
  uint64_t allocations;
  /**
   * Requests that the cache could not serve.
   */
  uint64_t fresh_allocations;
} keel_pool_stats;

/**
 * The totals of one operation. It never grows.
 */
typedef struct keel_profile_entry {
  /**
   * Such as "copy.upload".
   */
  char name[112];
  /**
   * How often it ran.
   */
  uint64_t calls;
  /**
   * How long it took in all, on its device.
   */
  double seconds;
} keel_profile_entry;

/**
 * The CPU, and so host memory.
 */
#define KEEL_DEVICE_CPU -1

/**
 * The device given to `keel_device_set_default`, or else the one that the environment variable
 * KEEL_DEVICE names, or else the best GPU, or else the CPU.
 */
#define KEEL_DEVICE_DEFAULT -2

/**
 * Bytes, which serve for any other plain type.
 */
#define KEEL_TYPE_BYTE 1

/**
 * `int32_t`.
 */
#define KEEL_TYPE_I32 2

/**
 * `float`.
 */
#define KEEL_TYPE_F32 3

/**
 * `double`.
 */
#define KEEL_TYPE_F64 4

/**
 * The pool of a device's own memory.
 */
#define KEEL_POOL_DEVICE 0

/**
 * The pool of a device's pinned host memory.
 */
#define KEEL_POOL_PINNED 1

/**
 * Success.
 */
#define KEEL_OK 0

/**
 * An argument or setting breaks a rule. Nothing was changed.
 */
#define KEEL_ERROR_INVALID_ARGUMENT 1

/**
 * Memory ran out, even after the pools were trimmed.
 */
#define KEEL_ERROR_OUT_OF_MEMORY 2

/**
 * The GPU that was asked for cannot be used.
 */
#define KEEL_ERROR_DEVICE_UNAVAILABLE 3

/**
 * The CUDA driver or a CUDA library reported a failure.
 */
#define KEEL_ERROR_CUDA 4

/**
 * A file could not be read or written.
 */
#define KEEL_ERROR_IO 5

/**
 * A file or array holds something that cannot be used.
 */
#define KEEL_ERROR_INVALID_DATA 6

/**
 * A computation left the range in which its results mean anything.
 */
#define KEEL_ERROR_NUMERIC 7

/**
 * A bug in Keel.
 */
#define KEEL_ERROR_INTERNAL 8

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * How many GPUs the driver shows; 0 without a driver. Opening one says whether it is usable.
 */
keel_status keel_device_count_gpus(size_t *count);

/**
 * Opens "auto", "cpu", "cuda" (the best GPU) or "cuda:N", or says why that cannot be had.
 */
keel_status keel_device_open(const char *name, keel_device *device);

/**
 * The device that `KEEL_DEVICE_DEFAULT` stands for.
 */
keel_status keel_device_get_default(keel_device *device);

/**
 * Sets what `KEEL_DEVICE_DEFAULT` stands for in the whole process. Existing objects stay put.
 */
keel_status keel_device_set_default(keel_device device);

/**
 * Describes a device. Pass `sizeof *info` as `size`.
 */
keel_status keel_device_get_info(keel_device device, struct keel_device_info *info, size_t size);

/**
 * Waits for the work on every stream of the device that Keel created or adopted, and on the
 * default streams.
 */
keel_status keel_device_synchronize(keel_device device);

/**
 * Allocates `rows` x `cols` zeros on the current stream, at an address aligned to 256 bytes.
 * `flags` is 0 or a sum of `KEEL_BUFFER_*`.
 */
keel_status keel_buffer_create(keel_device device,
                               keel_type type,
                               size_t rows,
                               size_t cols,
                               uint32_t flags,
                               struct keel_buffer **buffer);

/**
 * A view of the whole buffer.
 */
keel_status keel_buffer_get_view(const struct keel_buffer *buffer, struct keel_view *view);

/**
 * Returns the memory to its pool without waiting. It is reused only after the work queued so
 * far on the streams that Keel knows.
 */
void keel_buffer_free(struct keel_buffer *buffer);

/**
 * Copies between views of the same shape and type, which must not overlap. Host memory is done
 * with on return: a source may be changed, and a target holds the data.
 */
keel_status keel_memory_copy(const struct keel_view *target, const struct keel_view *source);

/**
 * Like `keel_memory_copy`, but leave the host memory alone until the stream has got there.
 * With pinned memory the host goes on meanwhile.
 */
keel_status keel_memory_copy_async(const struct keel_view *target, const struct keel_view *source);

/**
 * Repeats the `size` bytes at the host address `value` along each row. `size` divides a row's
 * bytes and is at most 256.
 */
keel_status keel_memory_fill(const struct keel_view *target, const void *value, size_t size);

/**
 * A pool's numbers. Pass `sizeof *stats` as `size`.
 */
keel_status keel_pool_get_stats(keel_device device,
                                keel_pool pool,
                                struct keel_pool_stats *stats,
                                size_t size);

/**
 * Limits the bytes in use and cached together; `SIZE_MAX` lifts the limit.
 */
keel_status keel_pool_set_cap(keel_device device, keel_pool pool, size_t bytes);

/**
 * A non-zero `bypassed` turns caching and rounding off, for memory checkers. The environment
 * setting KEEL_POOL=off starts every pool that way.
 */
keel_status keel_pool_set_bypassed(keel_device device, keel_pool pool, int32_t bypassed);

/**
 * Gives all cached memory back.
 */
keel_status keel_pool_trim(keel_device device, keel_pool pool);

/**
 * Turns the profile on (non-zero) or off for the whole process. It starts off.
 */
void keel_profile_set_enabled(int32_t enabled);

/**
 * Forgets everything measured so far.
 */
void keel_profile_reset(void);

/**
 * Stores up to `capacity` entries, sorted by name, and in `count` how many there are.
 * Waits for timed GPU work. `entries` may be null if `capacity` is 0.
 */
keel_status keel_profile_read(struct keel_profile_entry *entries, size_t capacity, size_t *count);

/**
 * The library's version, such as "0.1.0".
 */
const char *keel_version(void);

/**
 * A few words for a status. Never null.
 */
const char *keel_status_name(keel_status status);

/**
 * Why this thread's latest failing call failed. Never null; valid until the next one fails.
 */
const char *keel_error_message(void);

/**
 * Creates a stream, which does not wait for the default stream.
 */
keel_status keel_stream_create(keel_device device, struct keel_stream **stream);

/**
 * Wraps the caller's `cudaStream_t`, which must outlive every handle to it and its use as any
 * thread's current stream. Keel never destroys it.
 */
keel_status keel_stream_adopt(keel_device device, void *cuda_stream, struct keel_stream **stream);

/**
 * A new handle to CUDA's legacy default stream, which is current until another is set.
 */
keel_status keel_stream_get_default(keel_device device, struct keel_stream **stream);

/**
 * A new handle to CUDA's per-thread default stream: another queue for each thread that uses it.
 */
keel_status keel_stream_get_per_thread(keel_device device, struct keel_stream **stream);

/**
 * A new handle to the calling thread's current stream for the device.
 */
keel_status keel_stream_get_current(keel_device device, struct keel_stream **stream);

/**
 * Makes this the calling thread's stream for its device.
 */
keel_status keel_stream_set_current(const struct keel_stream *stream);

/**
 * The `cudaStream_t` for the caller's own CUDA calls; null on the CPU.
 */
keel_status keel_stream_get_cuda_stream(const struct keel_stream *stream, void **cuda_stream);

/**
 * Waits for the work queued so far.
 */
keel_status keel_stream_synchronize(const struct keel_stream *stream);

/**
 * Holds later work on the stream back until the event.
 */
keel_status keel_stream_wait(const struct keel_stream *stream, const struct keel_event *event);

/**
 * Frees a handle. If it created or adopted the calling thread's current stream, the default
 * stream becomes current. A stream's last handle waits for its work.
 */
void keel_stream_free(struct keel_stream *stream);

/**
 * Creates an event after the work queued so far. A non-zero `timed` allows
 * `keel_event_get_elapsed`, at a little more cost.
 */
keel_status keel_event_record(const struct keel_stream *stream,
                              int32_t timed,
                              struct keel_event **event);

/**
 * Sets `complete` to 1 if the work before the event has finished, else to 0. Does not wait.
 */
keel_status keel_event_is_complete(const struct keel_event *event, int32_t *complete);

/**
 * Waits for the work before the event.
 */
keel_status keel_event_synchronize(const struct keel_event *event);

/**
 * Waits for two timed events of one device, and gives the device's time between them.
 */
keel_status keel_event_get_elapsed(const struct keel_event *start,
                                   const struct keel_event *end,
                                   double *seconds);

/**
 * Frees an event. Waits already queued on it still hold.
 */
void keel_event_free(struct keel_event *event);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KEEL_H */
