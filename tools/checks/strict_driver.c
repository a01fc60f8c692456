// A layer over a real OpenCL driver, which takes the freedoms that the specification gives and PoCL leaves unused:
//
//   - A buffer that wraps host memory is a cached copy. Only one that is writable and made of whole huge pages is
//     shared, so that a trial on such a buffer says nothing of the others.
//   - Any other mapping is fresh memory. New buffers, and mappings that need no contents, hold rubbish.
//   - Shared virtual memory is coarse, and is copied when it is mapped and unmapped.
//   - No command starts before its queue is flushed. Polling one for long without a flush ends the process.
//   - What a read or a map brings reaches the host only at a synchronisation point. A status query is none.
//   - After STRICT_DRIVER_LAUNCHES launches the device is lost: every event stays running, and only waits fail.
//
// All queues must be in order.

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RUBBISH = 0xA5, PAGE = 4096, HUGE_PAGE = 2 << 20, MOST_VAIN_POLLS = 300, BUCKETS = 4093 };

// What becomes of the host's memory once a command is known to have ended: a copy, and then `source` is freed.
typedef struct effect {
    struct effect *next;
    unsigned long number;
    void *target, *source;
    size_t size;
    struct object *mapping;
} effect_t;

// What is known of a handle or a mapped address. Entries are overwritten when those come again.
typedef struct object {
    struct object *next;
    const void *key;
    union {
        struct { cl_event gate; unsigned long enqueued, flushed, vain_polls; effect_t *effects; } queue;
        struct { struct object *queue; cl_command_queue handle; unsigned long number; } event;
        struct { char *host; bool is_shared; } buffer;
        struct { cl_mem svm; size_t offset, size; bool writes; effect_t *pending; } mapping;
    };
} object_t;

typedef enum { QUEUE, EVENT, BUFFER, MAPPING, KINDS } kind_t;

static const cl_icd_dispatch *real;
static cl_icd_dispatch strict;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static object_t *objects[KINDS][BUCKETS];
static long launches_left = -1;
static bool is_lost;

static object_t *find(kind_t kind, const void *key) {
    object_t **bucket = &objects[kind][(size_t)key % BUCKETS], *object = *bucket;
    while (object && object->key != key) object = object->next;
    if (!object) {
        object = calloc(1, sizeof *object);
        object->key = key, object->next = *bucket, *bucket = object;
    }
    return object;
}

static object_t renewed(kind_t kind, const void *key, object_t contents) {
    pthread_mutex_lock(&mutex);
    object_t *object = find(kind, key);
    contents.key = key, contents.next = object->next, *object = contents;
    pthread_mutex_unlock(&mutex);
    return contents;
}

static object_t known(kind_t kind, const void *key) {
    pthread_mutex_lock(&mutex);
    const object_t object = *find(kind, key);
    pthread_mutex_unlock(&mutex);
    return object;
}

static void *rubbish(size_t size) { return memset(aligned_alloc(PAGE, (size / PAGE + 1) * PAGE), RUBBISH, size); }

// Queues

static cl_int flush(cl_command_queue handle) {
    pthread_mutex_lock(&mutex);
    object_t *queue = find(QUEUE, handle);
    const cl_event gate = queue->queue.gate;
    queue->queue.gate = NULL, queue->queue.flushed = queue->queue.enqueued, queue->queue.vain_polls = 0;
    pthread_mutex_unlock(&mutex);
    if (gate) real->clSetUserEventStatus(gate, CL_COMPLETE), real->clReleaseEvent(gate);
    return real->clFlush(handle);
}

// The commands of the queue up to this number have ended.
static void synchronise(object_t *queue, unsigned long number) {
    pthread_mutex_lock(&mutex);
    for (effect_t *effect; !is_lost && (effect = queue->queue.effects) && effect->number <= number; free(effect)) {
        queue->queue.effects = effect->next;
        if (effect->target) memcpy(effect->target, effect->source, effect->size);
        if (effect->mapping) effect->mapping->mapping.pending = NULL;
        free(effect->source);
    }
    pthread_mutex_unlock(&mutex);
}

static cl_int finish(cl_command_queue handle) {
    pthread_mutex_lock(&mutex);
    object_t *queue = find(QUEUE, handle);
    const unsigned long number = queue->queue.enqueued;
    pthread_mutex_unlock(&mutex);
    flush(handle);
    const cl_int status = real->clFinish(handle);
    synchronise(queue, number);
    return is_lost ? CL_OUT_OF_RESOURCES : status;
}

// Call before a command is enqueued. It locks the mutex.
static object_t *begin(cl_command_queue handle) {
    pthread_mutex_lock(&mutex);
    object_t *queue = find(QUEUE, handle);
    if (!queue->queue.gate) {
        cl_context context;
        real->clGetCommandQueueInfo(handle, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
        queue->queue.gate = real->clCreateUserEvent(context, NULL);
        real->clEnqueueBarrierWithWaitList(handle, 1, &queue->queue.gate, NULL);
    }
    queue->queue.enqueued++;
    return queue;
}

// Call after it, with what it returned.
static cl_int end(object_t *queue, cl_int status, cl_event *event, cl_bool blocks) {
    const cl_command_queue handle = (cl_command_queue)queue->key;
    if (event && !status) {
        object_t *made = find(EVENT, *event);
        made->event.queue = queue, made->event.handle = handle, made->event.number = queue->queue.enqueued;
    }
    pthread_mutex_unlock(&mutex);
    return blocks && !status ? finish(handle) : status;
}

static effect_t *defer(object_t *queue, void *target, void *source, size_t size) {
    effect_t **link = &queue->queue.effects;
    while (*link) link = &(*link)->next;
    *link = malloc(sizeof **link);
    **link = (effect_t){NULL, queue->queue.enqueued, target, source, size, NULL};
    return *link;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_bitfield flags, cl_int *status) {
    return (cl_command_queue)renewed(QUEUE, real->clCreateCommandQueue(context, device, flags, status), (object_t){}).key;
}

static cl_command_queue create_queue_with(cl_context context, cl_device_id device, const cl_queue_properties *list,
                                          cl_int *status) {
    const cl_command_queue queue = real->clCreateCommandQueueWithProperties(context, device, list, status);
    return (cl_command_queue)renewed(QUEUE, queue, (object_t){}).key;
}

static cl_int release_queue(cl_command_queue queue) { return flush(queue), real->clReleaseCommandQueue(queue); }

// Events

static cl_int wait_for(cl_uint count, const cl_event *events) {
    for (cl_uint i = 0; i < count; i++) {
        const object_t event = known(EVENT, events[i]);
        if (event.event.queue && known(QUEUE, event.event.handle).queue.flushed < event.event.number)
            flush(event.event.handle);
    }
    const cl_int status = real->clWaitForEvents(count, events);
    for (cl_uint i = 0; i < count; i++) {
        const object_t event = known(EVENT, events[i]);
        if (event.event.queue) synchronise(event.event.queue, event.event.number);
    }
    return is_lost ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

static cl_int event_info(cl_event handle, cl_event_info name, size_t size, void *value, size_t *given) {
    const cl_int status = real->clGetEventInfo(handle, name, size, value, given);
    if (status || name != CL_EVENT_COMMAND_EXECUTION_STATUS || !value) return status;
    pthread_mutex_lock(&mutex);
    const object_t *event = find(EVENT, handle);
    object_t *queue = event->event.queue;
    if (queue && queue->queue.flushed < event->event.number && ++queue->queue.vain_polls > MOST_VAIN_POLLS)
        fputs("strict driver: a command is polled, but its queue is never flushed\n", stderr), abort();
    if (is_lost) *(cl_int *)value = CL_RUNNING;
    pthread_mutex_unlock(&mutex);
    return status;
}

// Commands

#define WAITS cl_uint count, const cl_event *waits, cl_event *event

static cl_int launch(cl_command_queue handle, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *items, const size_t *group, WAITS) {
    object_t *queue = begin(handle);
    is_lost |= launches_left-- == 0;
    const cl_int status = real->clEnqueueNDRangeKernel(handle, kernel, dimensions, offset, items, group, count, waits, event);
    return end(queue, status, event, false);
}

static cl_int mark(cl_command_queue handle, WAITS) {
    object_t *queue = begin(handle);
    return end(queue, real->clEnqueueMarkerWithWaitList(handle, count, waits, event), event, false);
}

static cl_int fill(cl_command_queue handle, cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset,
                   size_t size, WAITS) {
    object_t *queue = begin(handle);
    const cl_int status = real->clEnqueueFillBuffer(handle, buffer, pattern, pattern_size, offset, size, count, waits, event);
    return end(queue, status, event, false);
}

static cl_int copy(cl_command_queue handle, cl_mem source, cl_mem target, size_t from, size_t to, size_t size, WAITS) {
    object_t *queue = begin(handle);
    return end(queue, real->clEnqueueCopyBuffer(handle, source, target, from, to, size, count, waits, event), event, false);
}

static cl_int upload(cl_command_queue handle, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void *host,
                     WAITS) {
    object_t *queue = begin(handle);
    const cl_int status = real->clEnqueueWriteBuffer(handle, buffer, false, offset, size, host, count, waits, event);
    return end(queue, status, event, blocks);
}

static cl_int download(cl_command_queue handle, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *host,
                       WAITS) {
    object_t *queue = begin(handle);
    void *staging = defer(queue, host, malloc(size), size)->source;
    const cl_int status = real->clEnqueueReadBuffer(handle, buffer, false, offset, size, staging, count, waits, event);
    return end(queue, status, event, blocks);
}

// Memory

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    const bool wraps = flags & CL_MEM_USE_HOST_PTR, is_shared = wraps && flags & CL_MEM_READ_WRITE && !(size % HUGE_PAGE);
    void *first = host ? NULL : rubbish(size);
    if (!is_shared) flags = (flags & ~(CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)) | CL_MEM_COPY_HOST_PTR;
    const cl_mem buffer = real->clCreateBuffer(context, flags, size, host ? host : first, status);
    free(first);
    return (cl_mem)renewed(BUFFER, buffer, (object_t){.buffer = {wraps ? host : NULL, is_shared}}).key;
}

static void *map(cl_command_queue handle, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset, size_t size,
                 WAITS, cl_int *given) {
    object_t *queue = begin(handle), *memory = find(BUFFER, buffer);
    cl_int status;
    void *host;
    if (memory->buffer.is_shared) {
        host = real->clEnqueueMapBuffer(handle, buffer, false, flags, offset, size, count, waits, event, &status);
    } else {
        host = memory->buffer.host ? memory->buffer.host + offset : rubbish(size);
        object_t *mapping = find(MAPPING, host);
        effect_t *effect = defer(queue, host, rubbish(size), size);
        effect->mapping = mapping, mapping->mapping.pending = effect;
        mapping->mapping.offset = offset, mapping->mapping.size = size, mapping->mapping.writes = flags != CL_MAP_READ;
        status = flags == CL_MAP_WRITE_INVALIDATE_REGION
            ? real->clEnqueueMarkerWithWaitList(handle, count, waits, event)
            : real->clEnqueueReadBuffer(handle, buffer, false, offset, size, effect->source, count, waits, event);
    }
    status = end(queue, status, event, blocks);
    if (given) *given = status;
    return status ? NULL : host;
}

static cl_int unmap(cl_command_queue handle, cl_mem buffer, void *host, WAITS) {
    object_t *queue = begin(handle), *memory = find(BUFFER, buffer), *mapping = find(MAPPING, host);
    if (memory->buffer.is_shared)
        return end(queue, real->clEnqueueUnmapMemObject(handle, buffer, host, count, waits, event), event, false);
    effect_t *unseen = mapping->mapping.pending;  // then the host has had no right to write
    if (unseen) unseen->target = NULL, unseen->mapping = NULL, mapping->mapping.pending = NULL;
    if (!memory->buffer.host) defer(queue, NULL, host, 0);
    const size_t offset = mapping->mapping.offset, size = mapping->mapping.size;
    const cl_int status = mapping->mapping.writes && !unseen
        ? real->clEnqueueWriteBuffer(handle, buffer, false, offset, size, host, count, waits, event)
        : real->clEnqueueMarkerWithWaitList(handle, count, waits, event);
    return end(queue, status, event, false);
}

// Shared virtual memory is a cached buffer too. Kernels can take only the start of an allocation.

static void *svm_allocate(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment) {
    void *host = rubbish(size);
    const cl_mem buffer = create_buffer(context, CL_MEM_USE_HOST_PTR, size, host, NULL);
    return (void *)renewed(MAPPING, host, (object_t){.mapping = {buffer}}).key;
}

static cl_mem svm_buffer(const void *host) { return host ? known(MAPPING, host).mapping.svm : NULL; }

static void svm_free(cl_context context, void *host) {
    real->clReleaseMemObject(svm_buffer(host));
    renewed(MAPPING, host, (object_t){0});
    free(host);
}

static cl_int svm_map(cl_command_queue queue, cl_bool blocks, cl_map_flags flags, void *host, size_t size, WAITS) {
    cl_int status;
    return map(queue, svm_buffer(host), blocks, flags, 0, size, count, waits, event, &status), status;
}

static cl_int svm_unmap(cl_command_queue queue, void *host, WAITS) {
    return unmap(queue, svm_buffer(host), host, count, waits, event);
}

// Only from shared memory to the host's own.
static cl_int svm_copy(cl_command_queue queue, cl_bool blocks, void *target, const void *source, size_t size, WAITS) {
    size_t offset = (size_t)source % PAGE;
    while (!svm_buffer((const char *)source - offset)) offset += PAGE;
    return download(queue, svm_buffer((const char *)source - offset), blocks, offset, size, target, count, waits, event);
}

static cl_int svm_argument(cl_kernel kernel, cl_uint index, const void *host) {
    const cl_mem buffer = svm_buffer(host);
    return real->clSetKernelArg(kernel, index, sizeof buffer, &buffer);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *given) {
    const cl_int status = real->clGetDeviceInfo(device, name, size, value, given);
    if (!status && value && name == CL_DEVICE_SVM_CAPABILITIES) *(cl_bitfield *)value &= CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    return status;
}

// What the loader calls

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *given) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (given) *given = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *own_count, const cl_icd_dispatch **own) {
    const char *launches = getenv("STRICT_DRIVER_LAUNCHES");
    real = target, launches_left = launches ? atol(launches) : -1;
    strict = (cl_icd_dispatch){
        .clCreateCommandQueue = create_queue, .clCreateCommandQueueWithProperties = create_queue_with,
        .clReleaseCommandQueue = release_queue, .clFlush = flush, .clFinish = finish,
        .clWaitForEvents = wait_for, .clGetEventInfo = event_info,
        .clEnqueueNDRangeKernel = launch, .clEnqueueMarkerWithWaitList = mark, .clEnqueueFillBuffer = fill,
        .clEnqueueCopyBuffer = copy, .clEnqueueWriteBuffer = upload, .clEnqueueReadBuffer = download,
        .clCreateBuffer = create_buffer, .clEnqueueMapBuffer = map, .clEnqueueUnmapMemObject = unmap,
        .clSVMAlloc = svm_allocate, .clSVMFree = svm_free, .clEnqueueSVMMap = svm_map, .clEnqueueSVMUnmap = svm_unmap,
        .clEnqueueSVMMemcpy = svm_copy, .clSetKernelArgSVMPointer = svm_argument, .clGetDeviceInfo = device_info,
    };
    *own = &strict, *own_count = sizeof strict / sizeof(void *);
    return CL_SUCCESS;
}

// Newer loaders reject a layer without these two.
cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target, cl_uint *own_count,
                                 const cl_icd_dispatch **own, const cl_ulong *properties) {
    return clInitLayer(count, target, own_count, own);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
