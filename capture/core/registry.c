#include "core/registry.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <tracetool/capture.h>

#include "core/thread.h"

typedef struct {
    uint32_t key;
    uint64_t revision;
    char *value; /* Not interned, so that replacing it frees it. */
} fact;

static struct {
    pthread_mutex_t lock;
    bool ready;
    tt_names names;
    tt_map tracks; /* By context. */
    TT_VEC(fact) facts;
    tt_map fact_by_key;
    uint64_t revision;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

static tt_host_state lock(void)
{
    tt_host_state saved = tt_enter();
    pthread_mutex_lock(&registry.lock);
    if (!registry.ready) {
        tt_names_free(&registry.names);
        registry.ready = tt_names_init(&registry.names);
    }
    return saved;
}

static void unlock(tt_host_state saved)
{
    pthread_mutex_unlock(&registry.lock);
    tt_leave(saved);
}

static uint32_t intern(const char *text)
{
    return registry.ready ? tt_names_add_string(&registry.names, tt_cstr(text ? text : "")) : TT_NONE;
}

static uint32_t or_zero(uint32_t id)
{
    return id == TT_NONE ? 0 : id;
}

uint32_t tt_registry_string(const char *text)
{
    tt_host_state saved = lock();
    uint32_t id = intern(text);
    unlock(saved);
    return or_zero(id);
}

static tt_name define_site(const char *name, const char *type, const char *device)
{
    tt_host_state saved = lock();
    tt_site site = {.name = intern(name), .type = intern(type), .device = intern(device)};
    uint32_t id = tt_names_add_site(&registry.names, site, NULL);
    unlock(saved);
    return (tt_name){or_zero(id)};
}

tt_name tt_define_name(const char *name)
{
    return define_site(name, NULL, NULL);
}

tt_name tt_define_op(const char *op, const char *kernel)
{
    return define_site(op, kernel, NULL);
}

tt_name tt_define_allocator(const char *name, const char *device)
{
    return define_site(name, NULL, device);
}

tt_name tt_define_graph(const char *name, const char *device)
{
    return define_site(name, NULL, device);
}

tt_phase tt_define_phase(const char *name)
{
    tt_host_state saved = lock();
    uint32_t text = intern(name);
    uint32_t index = tt_names_add_phase(&registry.names, (tt_phase_def){text, text, TT_PHASE_COLUMN});
    unlock(saved);
    return (tt_phase){index == TT_NONE ? 0 : index + 1};
}

tt_session tt_define_session(const char *name)
{
    return (tt_session){tt_registry_string(name)};
}

static int set_fact(uint32_t key, const char *value)
{
    char *copy = strdup(value);
    uint32_t index = tt_map_get(&registry.fact_by_key, key, 0);
    if (index == TT_NONE && copy && key != TT_NONE && TT_RESERVE(registry.facts, registry.facts.len + 1) &&
        tt_map_put(&registry.fact_by_key, key, 0, (uint32_t)registry.facts.len)) {
        index = (uint32_t)registry.facts.len++;
        registry.facts.at[index].value = NULL;
    }
    if (index == TT_NONE || !copy) {
        free(copy);
        return ENOMEM;
    }
    free(registry.facts.at[index].value);
    registry.facts.at[index] = (fact){key, ++registry.revision, copy};
    return 0;
}

int tt_set_metadata(const char *key, const char *value)
{
    value = value ? value : "";
    if (!key || !*key || tt_str_starts(tt_cstr(key), TT_STR("tt.")))
        return EINVAL;
    if (strlen(key) > TT_MAX_STRING || strlen(value) > TT_MAX_STRING)
        return E2BIG;
    tt_host_state saved = lock();
    int error = set_fact(intern(key), value);
    unlock(saved);
    return error;
}

static uint32_t intern_number(const char *prefix, unsigned number)
{
    char text[32];
    snprintf(text, sizeof text, "%s%u", prefix, number);
    return intern(text);
}

static uint32_t find_track(tt_ring_context context)
{
    uint64_t key = context.tid | (uint64_t)context.label << 32;
    uint32_t id = tt_map_get(&registry.tracks, key, context.session);
    if (id != TT_NONE)
        return id;
    bool named = context.session && context.session < registry.names.strings.items.len;
    tt_track track = {
        .sess = named ? context.session : intern_number("pid", (unsigned)getpid()),
        .thread = intern_number("", context.tid),
        .label = context.label,
        .group = intern_number("", (unsigned)getpid()),
    };
    id = tt_names_add_track(&registry.names, track);
    return id != TT_NONE && tt_map_put(&registry.tracks, key, context.session, id) ? id : TT_NONE;
}

uint32_t tt_registry_track(void *unused, tt_ring_context context)
{
    (void)unused;
    tt_host_state saved = lock();
    uint32_t id = find_track(context);
    unlock(saved);
    return id;
}

/* The hot path takes ids on trust; here they are checked before anything is indexed by them. */
static bool vet(tt_event *event)
{
    if (event->site >= registry.names.sites.items.len)
        event->site = 0;
    if (event->kind == TT_EV_PHASE && event->phase >= registry.names.phases.len) {
        *event = (tt_event){.time = event->time, .track = event->track, .kind = TT_EV_LOST};
        tt_set_value(event, TT_V_LOST, 1);
    }
    if (event->track == TT_NONE && event->kind == TT_EV_LOST) /* Dropped before its ring had any event. */
        event->track = find_track((tt_ring_context){0});
    return event->track != TT_NONE;
}

bool tt_registry_describe(tt_log_stream *stream, tt_event *events, size_t count, uint64_t *revision)
{
    tt_host_state saved = lock();
    bool ok = registry.ready;
    for (size_t i = 0; ok && i < registry.facts.len; i++) {
        const fact *known = &registry.facts.at[i];
        if (known->revision > *revision)
            ok = tt_log_stream_meta(stream, tt_names_string(&registry.names, known->key), tt_cstr(known->value));
    }
    *revision = registry.revision;
    for (size_t i = 0; ok && i < count; i++)
        ok = vet(&events[i]);
    ok = ok && tt_log_stream_name(stream, &registry.names, events, count);
    unlock(saved);
    return ok;
}

void tt_registry_before_fork(void)
{
    pthread_mutex_lock(&registry.lock);
}

void tt_registry_after_fork(bool in_child)
{
    if (in_child) /* Tracks name the process. */
        tt_map_clear(&registry.tracks);
    pthread_mutex_unlock(&registry.lock);
}
