/* Finding and loading CUPTI. */
#ifndef TT_CUPTI_LIBRARY_H
#define TT_CUPTI_LIBRARY_H

#include <cupti_activity.h>
#include <cupti_version.h>
#include <limits.h>

#include "adapters/cupti/driver.h"

typedef CUptiResult tt_cupti_call_switch(CUpti_CallbackId call, uint8_t enable);

typedef struct {
    uint32_t version; /* CUPTI's API version: 18 to 28 in CUDA 12, then 130000 and up. */
    char path[PATH_MAX];
    __typeof__(cuptiGetVersion) *get_version;
    __typeof__(cuptiGetResultString) *result_name;
    __typeof__(cuptiSubscribe) *subscribe;
    __typeof__(cuptiUnsubscribe) *unsubscribe;
    __typeof__(cuptiGetCallbackName) *call_name;
    __typeof__(cuptiGetTimestamp) *timestamp;
    __typeof__(cuptiSetThreadIdType) *set_thread_ids;
    __typeof__(cuptiActivityRegisterCallbacks) *register_callbacks;
    __typeof__(cuptiActivityEnable) *enable;
    __typeof__(cuptiActivityDisable) *disable;
    __typeof__(cuptiActivityFlushAll) *flush;
    __typeof__(cuptiActivityGetNextRecord) *next_record;
    __typeof__(cuptiActivityGetNumDroppedRecords) *take_dropped;
    __typeof__(cuptiActivityGetAttribute) *get_attribute;
    __typeof__(cuptiActivitySetAttribute) *set_attribute;
    CUptiResult (*record_unready_polls)(uint8_t enable); /* NULL in older releases, as the next is. */
    CUptiResult (*count_kinds)(CUpti_SubscriberHandle subscriber, CUpti_ActivityKind *kinds, uint32_t *room,
                               uint32_t *count);
    tt_cupti_call_switch *switch_runtime_call, *switch_driver_call; /* NULL before CUDA 12.5. */
    __typeof__(cuptiEnableCallback) *switch_callback;               /* Needed only for CUDA graphs, as node_id is. */
    __typeof__(cuptiGetGraphNodeId) *node_id;
} tt_cupti;

/* A reason, worded for the user. */
typedef struct {
    char text[PATH_MAX + 256];
} tt_why;

bool tt_cupti_load(tt_cupti *cupti, const tt_driver *driver, tt_why *why);
/* Whether CUPTI works with this driver, and no other profiler has subscribed to it. */
bool tt_cupti_is_free(const tt_cupti *cupti, tt_why *why);
/* False if a profiler is known to be tracing without a subscription, which only newer releases can tell. */
bool tt_cupti_is_idle(const tt_cupti *cupti, tt_why *why);
/* Whether `result` is success; if not, `why` says that `action` failed. */
bool tt_cupti_did(const tt_cupti *cupti, CUptiResult result, const char *action, tt_why *why);

#endif
