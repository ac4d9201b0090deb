/* The mock driver's streams, events and stream capture. Work runs as late as CUDA allows. */
#ifndef STREAMS_H
#define STREAMS_H

#include "state.h"

typedef struct {
    char* target;
    size_t target_pitch;
    /* Null for a fill with `value`. */
    const char* source;
    size_t source_pitch;
    int value;
    size_t width, rows;
} Effect;

typedef struct Operation {
    struct Operation* previous;
    struct Operation* awaited;
    Effect effect;
    int has_run;
} Operation;

typedef struct {
    void* pointer;
    void (*destroy)(void*);
} UserObject;

typedef struct {
    unsigned long long id;
    int is_invalid;
    UserObject* object;
} Graph;

typedef struct Stream {
    unsigned long long context_id;
    Operation* last;
    Graph* capture;
    /* The GPU's next per-thread stream. */
    struct Stream* next;
} Stream;

typedef struct {
    unsigned long long context_id;
    Operation* after;
} Event;

enum { LEGACY = 1, PER_THREAD = 2, RELAXED_MODE = 2 };

static Stream legacy_streams[MOST_GPUS];
static __thread Stream* own_streams[MOST_GPUS];
static __thread int capture_mode;
static Graph* open_capture;
static int is_stalled, pending;

static int is_live(unsigned long long context_id) {
    for (int gpu = 0; gpu < MOST_GPUS; ++gpu) {
        if (contexts[gpu].id == context_id) {
            return 1;
        }
    }
    return 0;
}

static Stream* stream_of(void* handle) {
    const unsigned long long id = current_id();
    Stream* legacy = &legacy_streams[mock_current()];
    Stream** own = &own_streams[mock_current()];
    if ((size_t)handle <= LEGACY) {
        return legacy;
    }
    if ((size_t)handle != PER_THREAD) {
        REQUIRE(((Stream*)handle)->context_id == id, "the stream is not of the current context");
        return handle;
    }
    if (!*own) {
        *own = calloc(1, sizeof(Stream));
        (*own)->next = legacy->next;
        legacy->next = *own;
    }
    return *own;
}

static void run(Operation* operation) {
    if (!operation || operation->has_run) {
        return;
    }
    run(operation->previous);
    run(operation->awaited);
    const Effect* effect = &operation->effect;
    for (size_t row = 0; row < effect->rows; ++row) {
        char* target = effect->target + row * effect->target_pitch;
        if (effect->source) {
            memcpy(target, effect->source + row * effect->source_pitch, effect->width);
        } else {
            memset(target, effect->value, effect->width);
        }
    }
    operation->has_run = 1;
    pending -= effect->rows > 0;
}

static void append(Stream* stream, Operation* awaited, Effect effect) {
    Operation* operation = malloc(sizeof *operation);
    *operation = (Operation){stream->last, awaited, effect, 0};
    stream->last = operation;
    pending += effect.rows > 0;
}

/* The legacy stream waits for the per-thread ones, and they for it. */
static Operation* enqueue(void* handle, Operation* awaited, Effect effect) {
    Stream* stream = stream_of(handle);
    if (stream->capture) {
        return NULL;
    }
    if ((size_t)handle <= LEGACY) {
        note("legacy stream");
        for (Stream* other = stream->next; other; other = other->next) {
            append(stream, other->last, (Effect){0});
        }
    } else if ((size_t)handle == PER_THREAD) {
        append(stream, stream_of(NULL)->last, (Effect){0});
    }
    append(stream, awaited, effect);
    return stream->last;
}

/* An event on a per-thread stream follows the legacy one, but a wait for the stream itself does
 * not come to follow that. So it is on driver 580. */
static Operation* enqueue_without_work(void* handle, Operation* awaited) {
    Stream* stream = stream_of(handle);
    Operation* before = stream->last;
    Operation* event = enqueue(handle, awaited, (Effect){0});
    if (event && (size_t)handle == PER_THREAD) {
        stream->last = before;
        append(stream, awaited, (Effect){0});
    }
    return event;
}

/* Whether a call that is unsafe during a capture has just invalidated one. */
static int breaks_capture(const Stream* stream) {
    if (open_capture && (capture_mode != RELAXED_MODE || (stream && stream->capture))) {
        open_capture->is_invalid = 1;
        return 1;
    }
    return 0;
}

static int has_work(const Operation* operation) {
    return operation && !operation->has_run &&
           (operation->effect.rows || has_work(operation->previous) ||
            has_work(operation->awaited));
}

static int query(Operation* operation) {
    if (is_stalled && has_work(operation)) {
        return NOT_READY;
    }
    run(operation);
    return SUCCESS;
}

void mock_stall(int stalled) {
    LOCKED;
    is_stalled = stalled;
}

int mock_pending(void) {
    LOCKED;
    return pending;
}

int cuStreamCreate(Stream** stream) {
    CALL;
    *stream = calloc(1, sizeof(Stream));
    (*stream)->context_id = current_id();
    return SUCCESS;
}

int cuStreamDestroy_v2(void* stream) {
    CALL;
    stream_of(stream)->context_id = 0;
    return SUCCESS;
}

int cuStreamGetCtx(void* stream, Context** context) {
    CALL;
    stream_of(stream);
    *context = context_stack[stack_top];
    return SUCCESS;
}

int cuStreamQuery(void* stream) {
    CALL;
    return breaks_capture(stream_of(stream)) ? CAPTURE_UNSUPPORTED : query(stream_of(stream)->last);
}

int cuStreamSynchronize(void* stream) {
    CALL;
    if (breaks_capture(stream_of(stream))) {
        return CAPTURE_UNSUPPORTED;
    }
    run(stream_of(stream)->last);
    return SUCCESS;
}

int cuStreamWaitEvent(void* stream, Event* event) {
    CALL;
    REQUIRE(is_live(event->context_id), "the event's context is gone");
    enqueue_without_work(stream, event->after);
    return SUCCESS;
}

int cuEventCreate(Event** event) {
    CALL;
    *event = calloc(1, sizeof(Event));
    (*event)->context_id = current_id();
    return SUCCESS;
}

int cuEventRecord(Event* event, void* stream) {
    CALL;
    REQUIRE(event->context_id == current_id(), "the event is not of the current context");
    event->after = enqueue_without_work(stream, NULL);
    return SUCCESS;
}

int cuEventQuery(Event* event) {
    CALL;
    REQUIRE(is_live(event->context_id), "the event's context is gone");
    return breaks_capture(NULL) ? CAPTURE_UNSUPPORTED : query(event->after);
}

int cuEventSynchronize(Event* event) {
    CALL;
    REQUIRE(is_live(event->context_id), "the event's context is gone");
    if (breaks_capture(NULL)) {
        return CAPTURE_UNSUPPORTED;
    }
    run(event->after);
    return SUCCESS;
}

int cuEventElapsedTime(float* milliseconds) {
    CALL;
    *milliseconds = 1;
    return SUCCESS;
}

void mock_begin_capture(void* stream) {
    LOCKED;
    static unsigned long long captures;
    open_capture = calloc(1, sizeof(Graph));
    open_capture->id = ++captures;
    stream_of(stream)->capture = open_capture;
}

void* mock_end_capture(void* stream) {
    LOCKED;
    Graph* graph = open_capture;
    open_capture = NULL;
    stream_of(stream)->capture = NULL;
    return graph->is_invalid ? NULL : graph;
}

void mock_destroy_graph(void* graph) {
    const UserObject* object = ((Graph*)graph)->object;
    if (object) {
        object->destroy(object->pointer);
    }
}

int cuStreamIsCapturing(void* stream, int* status) {
    CALL;
    *status = stream_of(stream)->capture != NULL;
    return SUCCESS;
}

int cuStreamGetCaptureInfo_v2(void* stream, int* status, unsigned long long* id, Graph** graph) {
    CALL;
    *graph = stream_of(stream)->capture;
    *status = *graph != NULL;
    *id = *graph ? (*graph)->id : 0;
    return SUCCESS;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
    CALL;
    const int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return SUCCESS;
}

int cuUserObjectCreate(UserObject** object, void* pointer, void (*destroy)(void*)) {
    CALL;
    *object = malloc(sizeof(UserObject));
    **object = (UserObject){pointer, destroy};
    return SUCCESS;
}

int cuGraphRetainUserObject(Graph* graph, UserObject* object) {
    CALL;
    REQUIRE(!graph->object, "the mock keeps one user object for a graph");
    graph->object = object;
    return SUCCESS;
}

#endif
