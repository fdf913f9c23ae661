/* The structs here are those of CUDA 12.0. Later releases only append fields to them, and CUPTI's own iterator knows
 * the sizes. */
#include "adapters/cupti/decode.h"

#include <pthread.h>
#include <stdio.h>

#include "adapters/cupti/calls.h"
#include "adapters/cupti/clock.h"
#include "adapters/cupti/graphs.h"
#include "base/vec.h"

static struct {
    pthread_mutex_t lock;
    const tt_cupti *cupti;
    tt_cupti_clock clock;
    struct context_home {
        uint32_t context, device;
    } homes[256]; /* A synchronisation's record has a context but no device. Ids count up from 1. */
    /* CUPTI makes the same record of a poll as of a wait. Only its call tells them apart, and either may come first. */
    struct wait_half {
        uint32_t correlation;
        bool has_call;
        CUpti_ActivitySynchronization record; /* Its kind is 0 if it has not come. */
    } waits[1024];
    uint64_t lost;
} decoder = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tt_decode_begin(const tt_cupti *cupti)
{
    pthread_mutex_lock(&decoder.lock);
    decoder.cupti = cupti;
    decoder.clock.count = 0;
    tt_work_prepare();
    tt_cupti_clock_read(&decoder.clock, cupti);
    pthread_mutex_unlock(&decoder.lock);
}

void tt_decode_keep_time(void)
{
    pthread_mutex_lock(&decoder.lock);
    tt_cupti_clock_read(&decoder.clock, decoder.cupti);
    pthread_mutex_unlock(&decoder.lock);
}

/* Times are zero if the work had not finished, or CUPTI had no device memory to time it. */
static void emit(tt_span_kind kind, tt_name name, uint32_t thread, uint64_t start, uint64_t end, uint32_t correlation)
{
    tt_past_span span = {.kind = kind,
                         .name = name,
                         .thread = thread,
                         .start = tt_cupti_clock_convert(&decoder.clock, start),
                         .end = tt_cupti_clock_convert(&decoder.clock, end),
                         .correlation = correlation};
    if (span.start && span.end >= span.start && name.id)
        tt_emit_past_span(&span);
    else
        decoder.lost++;
}

static struct context_home *home_of(uint32_t context)
{
    return &decoder.homes[context % TT_COUNT(decoder.homes)];
}

static void emit_work(const char *title, tt_work *work, uint64_t start, uint64_t end, uint32_t correlation)
{
    if (work->graph_node)
        work->origin = tt_graph_node_origin(work->graph_node);
    *home_of(work->context) = (struct context_home){work->context, work->device};
    emit(work->kind, tt_work_name(title, work), work->stream, start, end, correlation);
}

/* The fields that the records of kernels, copies and memsets have in common, at different places. */
#define WORK_OF(r)                                                                                      \
    .device = (r)->deviceId, .context = (r)->contextId, .stream = (r)->streamId, .graph = (r)->graphId, \
    .graph_node = (r)->graphNodeId

static void take_kernel(const CUpti_ActivityKernel9 *r)
{
    tt_work work = {.kind = TT_SPAN_KERNEL,
                    WORK_OF(r),
                    .grid = {r->gridX, r->gridY, r->gridZ},
                    .block = {r->blockX, r->blockY, r->blockZ},
                    .registers = r->registersPerThread,
                    .shared_memory = (uint32_t)r->staticSharedMemory + (uint32_t)r->dynamicSharedMemory};
    emit_work(r->name ? r->name : "(unnamed kernel)", &work, r->start, r->end, r->correlationId);
}

static const char *memory_name(unsigned kind)
{
    static const char *const names[] = {
        [CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN] = "Unknown",
        [CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE] = "Pageable",
        [CUPTI_ACTIVITY_MEMORY_KIND_PINNED] = "Pinned",
        [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE] = "Device",
        [CUPTI_ACTIVITY_MEMORY_KIND_ARRAY] = "Array",
        [CUPTI_ACTIVITY_MEMORY_KIND_MANAGED] = "Managed",
        [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC] = "Device Static",
        [CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC] = "Managed Static",
    };
    return names[kind < TT_COUNT(names) ? kind : 0];
}

typedef struct {
    char text[64];
} short_title;

static short_title copy_title(unsigned direction, unsigned from, unsigned to)
{
    static const char *const names[] = {
        [CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN] = "<unknown>", [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = "HtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = "DtoH",         [CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = "HtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = "AtoH",         [CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = "AtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = "AtoD",         [CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = "DtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = "DtoD",         [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = "HtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = "PtoP",
    };
    short_title title;
    snprintf(title.text, sizeof title.text, "Memcpy %s (%s -> %s)", names[direction < TT_COUNT(names) ? direction : 0],
             memory_name(from), memory_name(to));
    return title;
}

static void take_copy(const CUpti_ActivityMemcpy5 *r)
{
    tt_work work = {.kind = TT_SPAN_COPY, WORK_OF(r), .bytes = r->bytes};
    emit_work(copy_title(r->copyKind, r->srcKind, r->dstKind).text, &work, r->start, r->end, r->correlationId);
}

static void take_peer_copy(const CUpti_ActivityMemcpyPtoP4 *r)
{
    tt_work work = {.kind = TT_SPAN_COPY, WORK_OF(r), .bytes = r->bytes};
    emit_work(copy_title(r->copyKind, r->srcKind, r->dstKind).text, &work, r->start, r->end, r->correlationId);
}

static void take_fill(const CUpti_ActivityMemset4 *r)
{
    tt_work work = {.kind = TT_SPAN_FILL, WORK_OF(r), .bytes = r->bytes};
    short_title title;
    snprintf(title.text, sizeof title.text, "Memset (%s)", memory_name(r->memoryKind));
    emit_work(title.text, &work, r->start, r->end, r->correlationId);
}

/* Named as Nsight's are. */
static void take_graph(const CUpti_ActivityGraphTrace *r)
{
    tt_work work = {.kind = TT_SPAN_KERNEL, .device = r->deviceId, .context = r->contextId, .stream = r->streamId};
    short_title title;
    snprintf(title.text, sizeof title.text, "CUDA graph %u", r->graphId);
    emit_work(title.text, &work, r->start, r->end, r->correlationId);
}

static void emit_wait(const CUpti_ActivitySynchronization *r)
{
    static const char *const titles[] = {
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_UNKNOWN] = "Unknown Sync",
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE] = "Event Sync",
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT] = "Stream Wait Event",
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE] = "Stream Sync",
        [CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE] = "Context Sync",
    };
    const struct context_home *home = home_of(r->contextId);
    tt_work work = {.kind = TT_SPAN_WAIT,
                    .device = r->contextId && home->context == r->contextId ? home->device : TT_UNKNOWN_DEVICE,
                    .context = r->contextId,
                    .stream = r->streamId};
    emit_work(titles[r->type < TT_COUNT(titles) ? r->type : 0], &work, r->start, r->end, r->correlationId);
}

/* `record` is NULL for the call. */
static void take_half_of_wait(uint32_t correlation, const CUpti_ActivitySynchronization *record)
{
    struct wait_half *wait = &decoder.waits[correlation % TT_COUNT(decoder.waits)];
    if (wait->correlation != correlation)
        *wait = (struct wait_half){.correlation = correlation};
    if (record)
        wait->record = *record;
    wait->has_call |= !record;
    if (wait->has_call && wait->record.kind) {
        emit_wait(&wait->record);
        wait->record.kind = 0;
    }
}

static void take_context(const CUpti_ActivityContext *r)
{
    *home_of(r->contextId) = (struct context_home){r->contextId, r->deviceId};
}

static void take_call(const CUpti_ActivityAPI *r)
{
    tt_call call = tt_call_of(r->kind == CUPTI_ACTIVITY_KIND_DRIVER, r->cbid);
    if (call.name.id)
        emit(TT_SPAN_CALL, call.name, r->threadId, r->start, r->end, r->correlationId);
    if (call.waits)
        take_half_of_wait(r->correlationId, NULL);
}

static void take(const CUpti_Activity *header)
{
    const void *record = header;
    switch (header->kind) {
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        take_call(record);
        break;
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
    case CUPTI_ACTIVITY_KIND_KERNEL:
        take_kernel(record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        take_copy(record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        take_peer_copy(record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        take_fill(record);
        break;
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
        take_graph(record);
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        take_half_of_wait(((const CUpti_ActivitySynchronization *)record)->correlationId, record);
        break;
    case CUPTI_ACTIVITY_KIND_CONTEXT:
        take_context(record);
        break;
    default:
        break;
    }
}

void tt_decode_lose(uint64_t records)
{
    if (!records || !tt_capturing())
        return;
    tt_emit_lost(2 * records); /* A span's start and its end. */
    tt_notice("cuda.lost", "some CUDA records are lost: CUPTI dropped them or had no device memory left to time them, "
                           "or their work had not ended in time");
}

void tt_decode(uint8_t *buffer, size_t size)
{
    pthread_mutex_lock(&decoder.lock);
    tt_cupti_clock_read(&decoder.clock, decoder.cupti);
    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = decoder.cupti->next_record(buffer, size, &record)) == CUPTI_SUCCESS)
        take(record);
    /* An incomplete record hides the rest of its buffer, so this is a lower bound. */
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
        decoder.lost++;
    tt_decode_lose(decoder.lost);
    decoder.lost = 0;
    pthread_mutex_unlock(&decoder.lock);
}
