/* A libcupti that handles buffers as the real one's headers say, and leaves it what it can do without a driver.
 * MOCK_CUPTI is its version, MOCK_SUBSCRIBE the result of subscribing, and MOCK_REFUSE a kind that it lacks.
 * MOCK_DEAF makes it trace the calls that it is told not to. */
#include "mock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KINDS = 256, CALLS = 2048, LEAST_TIMED_SIZE = 32 };

typedef struct loan {
    struct loan *next;
    uint8_t *bytes;
    size_t size, used, timed;
    bool is_blocked;
    uint32_t times_at[];
} loan;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    loan *newest;
    bool enabled[KINDS], traced[2][CALLS], has_subscriber, skips_unready, were_calls_off;
    size_t dropped, flushes, records, loans, largest, latest, device_buffers;
    unsigned epoch;
    CUpti_CallbackFunc callback;
    void *context;
    bool resources[CUPTI_CBID_RESOURCE_SIZE];
} state = {.device_buffers = 250};
static _Atomic bool system_ids;
static void *real;

#define REAL(function) ((__typeof__(function) *)dlsym(real, #function))
#define LOCKED(statement)            \
    do {                             \
        pthread_mutex_lock(&lock);   \
        statement;                   \
        pthread_mutex_unlock(&lock); \
    } while (0)

static loan *with_room(size_t size)
{
    if (state.newest && state.newest->used + size <= state.newest->size)
        return state.newest;
    uint8_t *bytes;
    size_t room, max_records;
    state.request(&bytes, &room, &max_records);
    if (!bytes)
        return NULL;
    loan *b = malloc(sizeof *b + room / LEAST_TIMED_SIZE * sizeof *b->times_at);
    *b = (loan){.bytes = bytes, .size = room};
    state.loans++;
    state.latest = room;
    state.largest = room > state.largest ? room : state.largest;
    b->next = state.newest;
    return state.newest = b;
}

static void append(const void *record, size_t size, const void *times)
{
    loan *b = with_room(size);
    state.dropped += !b;
    if (!b)
        return;
    memcpy(b->bytes + b->used, record, size);
    if (times)
        b->times_at[b->timed++] = (uint32_t)(b->used + (size_t)((const char *)times - (const char *)record));
    b->used += size;
    state.records++;
}

static void submit(const void *record, size_t size, const void *times)
{
    CUpti_ActivityKind kind = ((const CUpti_Activity *)record)->kind;
    bool is_node = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && ((const NEWEST_Kernel *)record)->graphId;
    LOCKED(if (state.enabled[kind] && !(is_node && state.enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]))
               append(record, size, times));
}

static void call(CUpti_ActivityKind kind, CUpti_CallbackId id, uint64_t start, uint32_t correlation)
{
    CUpti_ActivityAPI record = {.kind = kind,
                                .cbid = id,
                                .start = start,
                                .end = mock_time(),
                                .processId = (uint32_t)getpid(),
                                .threadId = system_ids ? (uint32_t)syscall(SYS_gettid) : (uint32_t)pthread_self(),
                                .correlationId = correlation};
    bool is_deaf = mock_setting("MOCK_DEAF", 0);
    LOCKED(if (state.traced[kind == CUPTI_ACTIVITY_KIND_DRIVER][id % CALLS] || (is_deaf && state.request))
               append(&record, sizeof record, NULL));
}

static void block(void)
{
    CUpti_ActivityAPI record = {.kind = CUPTI_ACTIVITY_KIND_INVALID};
    LOCKED(append(&record, sizeof record, NULL); state.newest->is_blocked = true);
}

static void poll_event(bool is_ready, uint32_t correlation)
{
    NEWEST_Synchronization record = {.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                                     .type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE,
                                     .start = mock_time(),
                                     .correlationId = correlation};
    record.end = record.start;
    if (is_ready || !state.skips_unready)
        submit(&record, sizeof record, NULL);
}

static unsigned epoch(void)
{
    return state.epoch;
}

/* Forcing it wipes the times of unfinished work. */
static bool finish(loan *b, bool forced)
{
    uint64_t now = mock_time(), end;
    for (size_t i = 0; i < b->timed; i++) {
        memcpy(&end, b->bytes + b->times_at[i] + sizeof end, sizeof end);
        if (end > now && !forced)
            return false;
        if (end > now)
            memset(b->bytes + b->times_at[i], 0, 2 * sizeof end);
    }
    return forced || !b->is_blocked;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    loan *ready = NULL;
    pthread_mutex_lock(&lock);
    CUpti_BuffersCallbackCompleteFunc complete = state.complete;
    state.flushes++;
    for (loan **link = &state.newest, *b; (b = *link);) {
        if (finish(b, flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)) {
            *link = b->next;
            b->next = ready;
            ready = b;
        } else {
            link = &b->next;
        }
    }
    pthread_mutex_unlock(&lock);
    for (loan *next; ready; ready = next) {
        next = ready->next;
        complete(NULL, 0, ready->bytes, ready->size, ready->used);
        free(ready);
    }
    return complete ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

static void drop(size_t records)
{
    LOCKED(state.dropped += records);
}

static void print_state(void)
{
    int kinds = 0, calls = 0, buffers = 0;
    size_t bytes = 0;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < KINDS; i++)
        kinds += state.enabled[i];
    for (const loan *b = state.newest; b; b = b->next)
        buffers++, bytes += b->size;
    for (int i = 0; i < CALLS; i++)
        calls += state.traced[0][i] + state.traced[1][i];
    printf("kinds=%d calls=%d buffers=%d bytes=%zu system_ids=%d subscribed=%d flushes=%zu records=%zu loans=%zu "
           "largest=%zu latest=%zu device_buffers=%zu skips_unready=%d\n",
           kinds, calls, buffers, bytes, system_ids, state.has_subscriber, state.flushes, state.records, state.loans,
           state.largest, state.latest, state.device_buffers, state.skips_unready);
    pthread_mutex_unlock(&lock);
}

static void add_node(uint64_t node, uint64_t original, CUgraphNodeType type)
{
    CUpti_CallbackId id = original ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED : CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED;
    CUpti_GraphData data = {.node = (CUgraphNode)&node, .originalNode = (CUgraphNode)&original, .nodeType = type};
    if (state.has_subscriber && state.resources[id])
        state.callback(state.context, CUPTI_CB_DOMAIN_RESOURCE, id, &(CUpti_ResourceData){.resourceDescriptor = &data});
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *nodeId)
{
    *nodeId = *(const uint64_t *)node;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId cbid)
{
    if (!subscriber || domain != CUPTI_CB_DOMAIN_RESOURCE || cbid >= CUPTI_CBID_RESOURCE_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    state.resources[cbid] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    /* Loaded only now, so that the adapter's search finds the mock. Releases after 13.0 need a driver for everything.
     */
    if (!real && access(REAL_CUPTI, R_OK) == 0 && CUPTI_API_VERSION < 130100 && !(real = dlopen(REAL_CUPTI, RTLD_LAZY)))
        abort();
    *version = (uint32_t)mock_setting("MOCK_CUPTI", CUPTI_API_VERSION);
    return CUPTI_SUCCESS;
}

__attribute__((constructor)) static void on_load(void)
{
    mock = (mock_hooks){submit, call, drop, print_state, add_node, block, poll_event, epoch};
}

static size_t size_of(const CUpti_Activity *record)
{
    static const size_t sizes[KINDS] = {
        [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = sizeof(NEWEST_Kernel),
        [CUPTI_ACTIVITY_KIND_MEMCPY] = sizeof(NEWEST_Memcpy),
        [CUPTI_ACTIVITY_KIND_MEMCPY2] = sizeof(NEWEST_MemcpyPtoP),
        [CUPTI_ACTIVITY_KIND_MEMSET] = sizeof(NEWEST_Memset),
        [CUPTI_ACTIVITY_KIND_SYNCHRONIZATION] = sizeof(NEWEST_Synchronization),
        [CUPTI_ACTIVITY_KIND_GRAPH_TRACE] = sizeof(NEWEST_GraphTrace),
        [CUPTI_ACTIVITY_KIND_CONTEXT] = sizeof(NEWEST_Context),
        [CUPTI_ACTIVITY_KIND_RUNTIME] = sizeof(CUpti_ActivityAPI),
        [CUPTI_ACTIVITY_KIND_DRIVER] = sizeof(CUpti_ActivityAPI),
    };
    return sizes[record->kind];
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes, CUpti_Activity **record)
{
    if (real)
        return REAL(cuptiActivityGetNextRecord)(buffer, validBufferSizeBytes, record);
    uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : buffer;
    *record = (CUpti_Activity *)next;
    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    return (*record)->kind ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
#define NAMED(api, call) [CUPTI_##api##_TRACE_CBID_##call] = #call
    static const char *const runtime[CALLS] = {NAMED(RUNTIME, cudaGetDevice_v3020),
                                               NAMED(RUNTIME, cudaLaunchKernel_v7000),
                                               NAMED(RUNTIME, cudaMemcpyAsync_v3020),
                                               NAMED(RUNTIME, cudaGraphLaunch_v10000),
                                               NAMED(RUNTIME, cudaStreamSynchronize_v3020),
                                               NAMED(RUNTIME, cudaDeviceSynchronize_v3020),
                                               NAMED(RUNTIME, cudaEventQuery_v3020),
                                               NAMED(RUNTIME, cudaMemcpy_v3020),
                                               NAMED(RUNTIME, cudaMemset_v3020),
                                               NAMED(RUNTIME, cudaMalloc_v3020),
                                               NAMED(RUNTIME, cudaEventSynchronize_v3020)};
    static const char *const driver[CALLS] = {NAMED(DRIVER, cuLaunchKernel),      NAMED(DRIVER, cuMemcpyDtoD_v2),
                                              NAMED(DRIVER, cuDeviceGetCount),    NAMED(DRIVER, cuDeviceGet),
                                              NAMED(DRIVER, cuDeviceGetName),     NAMED(DRIVER, cuDeviceTotalMem_v2),
                                              NAMED(DRIVER, cuDeviceGetAttribute)};
    if (real)
        return REAL(cuptiGetCallbackName)(domain, cbid, name);
    *name = (domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver : runtime)[cbid % CALLS];
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
    *str = result == CUPTI_ERROR_NOT_INITIALIZED ? "CUPTI_ERROR_NOT_INITIALIZED" : "CUPTI_ERROR_NOT_COMPATIBLE";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    *timestamp = mock_time();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *userdata)
{
    CUptiResult result = (CUptiResult)mock_setting("MOCK_SUBSCRIBE", 0);
    *subscriber = (CUpti_SubscriberHandle)&state;
    pthread_mutex_lock(&lock);
    result = state.has_subscriber ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : result;
    state.has_subscriber |= result == CUPTI_SUCCESS;
    if (result == CUPTI_SUCCESS) {
        state.callback = callback;
        state.context = userdata;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
    LOCKED(state.has_subscriber &= !subscriber);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type)
{
    system_ids = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    LOCKED(state.request = funcBufferRequested; state.complete = funcBufferCompleted);
    return CUPTI_SUCCESS;
}

/* A kind of calls overrides what was set for each of them. */
static void switch_kind(CUpti_ActivityKind kind, bool on)
{
    if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
        memset(state.traced[kind == CUPTI_ACTIVITY_KIND_DRIVER], on, sizeof *state.traced);
        state.epoch += on && state.were_calls_off;
        state.were_calls_off = !on && (state.were_calls_off || state.enabled[kind]);
    }
    state.enabled[kind] = on;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    if (kind == mock_setting("MOCK_REFUSE", 0))
        return CUPTI_ERROR_NOT_COMPATIBLE;
    LOCKED(switch_kind(kind, true));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    LOCKED(switch_kind(kind, false));
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
    (void)context, (void)streamId;
    LOCKED(*dropped = state.dropped; state.dropped = 0);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value)
{
    if (attr != CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT || *valueSize < sizeof(size_t))
        return CUPTI_ERROR_INVALID_PARAMETER;
    LOCKED(*(size_t *)value = state.device_buffers);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value)
{
    if (attr != CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT || *valueSize < sizeof(size_t))
        return CUPTI_ERROR_INVALID_PARAMETER;
    LOCKED(state.device_buffers = *(size_t *)value);
    return CUPTI_SUCCESS;
}

/* NOLINTBEGIN(readability-redundant-declaration): older headers lack these. */
#pragma GCC visibility push(default)
CUptiResult cuptiActivityEnableAllSyncRecords(uint8_t enable);
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable);
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable);
CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind *buffer,
                                         uint32_t *bufferSize, uint32_t *enabledKindsCount);
#pragma GCC visibility pop
/* NOLINTEND(readability-redundant-declaration) */

CUptiResult cuptiActivityEnableAllSyncRecords(uint8_t enable)
{
    LOCKED(state.skips_unready = !enable);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind *buffer,
                                         uint32_t *bufferSize, uint32_t *enabledKindsCount)
{
    if (subscriber || buffer || bufferSize || mock_setting("MOCK_CUPTI", 0) < 130500)
        return CUPTI_ERROR_NOT_SUPPORTED;
    *enabledKindsCount = 0;
    LOCKED(for (int i = 0; i < KINDS; i++) *enabledKindsCount += state.enabled[i]);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId cbid, uint8_t enable)
{
    LOCKED(state.traced[0][cbid] = enable);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId cbid, uint8_t enable)
{
    LOCKED(state.traced[1][cbid] = enable);
    return CUPTI_SUCCESS;
}
