#include "core/event_words.h"

#include <stddef.h>

#define SPAN_ARGS                                                   \
    {                                                               \
        "external_id", "correlation", "sequence", "sequence_thread" \
    }
#define BLOCK_ARGS                                      \
    {                                                   \
        NULL, NULL, "total_allocated", "total_reserved" \
    }

const tt_event_words tt_words_of_kind[TT_EV_KINDS] = {
    [TT_EV_PHASE] = {NULL, NULL, {"failed"}},
    [TT_EV_ITER_START] = {"start_iter", NULL, {"main", "chunks"}},
    [TT_EV_ITER_END] = {"end_iter", NULL, {"main", "chunks"}},
    [TT_EV_ALLOC] = {"alloc", NULL, BLOCK_ARGS},
    [TT_EV_FREE] = {"dealloc", NULL, BLOCK_ARGS},
    [TT_EV_REQUEST_FAILED] = {"request_failed", NULL, {NULL, "chunks", "total_allocated", "total_reserved"}},
    [TT_EV_ITER_CHUNK] = {"chunk", NULL, {NULL, NULL, "in_use", "segment"}},
    [TT_EV_FAILED_CHUNK] = {"chunk", NULL, {NULL, NULL, "in_use", "segment"}},
    [TT_EV_COUNTER] = {"counter", NULL, {"integer"}},
    [TT_EV_MARK] = {NULL, NULL, {NULL, "chunks"}},
    [TT_EV_LOST] = {"lost", NULL, {NULL}},
    [TT_EV_INPUT] = {"input", NULL, {NULL, "tensor"}},
    [TT_EV_OUTPUT] = {"output", NULL, {NULL, "tensor"}},
    [TT_EV_SAMPLE] = {"sample", NULL, {NULL}},
    [TT_EV_SEGMENT_ALLOC] = {"segment_alloc", NULL, {NULL}},
    [TT_EV_SEGMENT_FREE] = {"segment_free", NULL, {NULL}},
    [TT_EV_REUSABLE] = {"reusable", NULL, {NULL}},
    [TT_EV_LINE] = {"line", NULL, {"resumed"}},
    [TT_EV_WEIGHT] = {"weight", NULL, {NULL}},
    [TT_EV_OP] = {"cpu_start", "cpu_end", SPAN_ARGS},
    [TT_EV_SCOPE] = {"scope_start", "scope_end", {"external_id", "correlation", "sequence", "task"}},
    [TT_EV_FRAME] = {"frame_start", "frame_end", SPAN_ARGS},
    [TT_EV_CALL] = {"call_start", "call_end", SPAN_ARGS},
    [TT_EV_KERNEL] = {"gpu_start", "gpu_end", SPAN_ARGS},
    [TT_EV_COPY] = {"gpu_start", "gpu_end", SPAN_ARGS},
    [TT_EV_FILL] = {"gpu_start", "gpu_end", SPAN_ARGS},
    [TT_EV_OTHER] = {"span_start", "span_end", SPAN_ARGS},
    [TT_EV_MODULE] = {"module_start", "module_end", SPAN_ARGS},
    [TT_EV_COLLECTION] = {"gc_start", "gc_end", SPAN_ARGS},
};
