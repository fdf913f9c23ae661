#include "thread/registry.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include <tracetool/adapter.h>

#include "base/json_text.h"
#include "thread/control.h"
#include "thread/failure.h"
#include "thread/link.h"
#include "thread/thread.h"

static const char process_name_key[] = "tt.name";

static struct {
    pthread_mutex_t lock;
    bool ready;
    tt_name_table name_table;
    bool shared;
    _Atomic int64_t next_try; /* By the monotonic clock, if the journal is behind; else 0. */
    struct {
        uint32_t strings, sites, phases;
        uint64_t revision;
    } journaled;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void take_lock(void)
{
    pthread_mutex_lock(&registry.lock);
    if (!registry.ready) {
        tt_name_table_free(&registry.name_table);
        registry.name_table.pid = (uint32_t)getpid();
        registry.ready = tt_names_init(&registry.name_table.names);
    }
}

tt_name_table *tt_registry_lock(void)
{
    take_lock();
    if (registry.ready)
        return &registry.name_table;
    tt_registry_unlock();
    return NULL;
}

void tt_registry_unlock(void)
{
    pthread_mutex_unlock(&registry.lock);
}

static int journal_news(void)
{
    const tt_name_table *name_table = &registry.name_table;
    const tt_names *names = &name_table->names;
    const tt_str none = TT_STR("");
    int error = 0;
    for (uint32_t *id = &registry.journaled.strings; !error && *id < names->strings.items.len; *id += !error)
        error = tt_link_journal(TT_ENTRY_STRING, tt_names_string(names, *id), none);
    for (uint32_t *id = &registry.journaled.sites; !error && *id < names->sites.items.len; *id += !error)
        error = tt_link_journal(TT_ENTRY_SITE, tt_intern_get(&names->sites, *id), none);
    for (uint32_t *id = &registry.journaled.phases; !error && *id < names->phases.len; *id += !error)
        error =
            tt_link_journal(TT_ENTRY_PHASE, (tt_str){(const char *)&names->phases.at[*id], sizeof(tt_phase_def)}, none);
    if (registry.journaled.revision == name_table->revision)
        return error;
    for (const tt_fact *fact = name_table->facts.at; !error && fact < TT_END(name_table->facts); fact++)
        if (fact->revision > registry.journaled.revision)
            error = tt_link_journal(TT_ENTRY_FACT, (tt_str){(const char *)&fact->key, sizeof fact->key},
                                    tt_cstr(fact->value));
    if (!error)
        registry.journaled.revision = name_table->revision;
    return error;
}

static tt_host_state lock(void)
{
    tt_host_state saved = tt_enter();
    take_lock();
    return saved;
}

static bool is_shared(void)
{
    return registry.shared && tt_link_is_open() && tt_rings_are_ours();
}

/* The recorder has a name before any thread has its id, unless the page says otherwise. */
static void unlock(tt_host_state saved)
{
    enum { PAUSE_NS = 5000000 };
    int error = 0;
    if (!is_shared()) {
        registry.next_try = 0;
    } else if (!registry.next_try || tt_monotonic_ns() >= registry.next_try) {
        error = journal_news();
        registry.next_try = error ? tt_monotonic_ns() + PAUSE_NS : 0;
        if (error)
            tt_link_page()->lacks_names = true;
    }
    registry.shared &= error != ECONNREFUSED;
    tt_registry_unlock();
    if (error == ECONNREFUSED)
        tt_control_give_up(error, "the recorder has gone");
    tt_leave(saved);
}

bool tt_registry_is_behind(void)
{
    return atomic_load_explicit(&registry.next_try, memory_order_relaxed) != 0;
}

void tt_registry_catch_up(bool insist)
{
    if (!insist && tt_monotonic_ns() < registry.next_try)
        return;
    tt_host_state saved = lock();
    registry.next_try = 0;
    unlock(saved);
}

void tt_expect_end(int pid)
{
    int32_t id = pid;
    if (!tt_capturing() || !tt_control_meet_recorder())
        return;
    tt_host_state saved = lock();
    if (is_shared())
        tt_link_journal(TT_ENTRY_END, (tt_str){(const char *)&id, sizeof id}, TT_STR(""));
    unlock(saved);
}

void tt_registry_share(void)
{
    tt_host_state saved = lock();
    registry.shared = registry.ready;
    if (registry.ready) /* The recorder's copy has the same ids, so it can define no site of its own. */
        tt_names_add_site(&registry.name_table.names,
                          (tt_site){.name = tt_names_add_string(&registry.name_table.names, TT_STR(TT_KEEP_COUNTER))},
                          NULL);
    registry.journaled.strings = registry.journaled.sites = 1;
    registry.journaled.phases = 0;
    registry.journaled.revision = 0;
    unlock(saved);
}

static uint32_t intern_str(tt_str text)
{
    return registry.ready ? tt_names_add_string(&registry.name_table.names, text) : TT_NONE;
}

static uint32_t intern(const char *text)
{
    return intern_str(tt_cstr(text ? text : ""));
}

/* Call it without the lock. */
static uint32_t or_zero(uint32_t id)
{
    if (id == TT_NONE)
        tt_notice("names", "a name is too long, or there is no memory for it, so its events have none");
    return id == TT_NONE ? 0 : id;
}

uint32_t tt_registry_string(const char *text)
{
    tt_host_state saved = lock();
    uint32_t id = intern(text);
    unlock(saved);
    return or_zero(id);
}

static uint32_t intern_value(const tt_attribute *attribute)
{
    if (attribute->json && *attribute->json)
        return intern(attribute->json);
    tt_buf json = {0};
    tt_json_quote(&json, tt_cstr(attribute->text ? attribute->text : ""));
    uint32_t id = json.failed ? TT_NONE : intern_str(tt_buf_view(&json));
    free(json.at);
    return id;
}

enum { MOST_CAPTURED = 8 };

/* Where the work of a graph came from. */
typedef struct {
    tt_name op, module;
    uint32_t place;
} capture_site;

static tt_attr name_attr(const char *key, uint32_t text)
{
    uint32_t json = intern_value(&(tt_attribute){.text = tt_names_string(&registry.name_table.names, text).at});
    return (tt_attr){intern(key), json};
}

/* Writes at most MOST_CAPTURED. */
static size_t describe_capture(const capture_site *from, tt_attr *out)
{
    static const char *const copied[] = {"phase", "Input type", "Input Dims", "Concrete Inputs"};
    const tt_names *names = &registry.name_table.names;
    size_t count = 0;
    if (from->module.id && from->module.id < names->sites.items.len)
        out[count++] = name_attr(TT_CAPTURED_MODULE, tt_names_site(names, from->module.id)->name);
    if (!from->op.id || from->op.id >= names->sites.items.len)
        return count;
    const tt_site *op = tt_names_site(names, from->op.id);
    char place[16];
    snprintf(place, sizeof place, "%u", from->place);
    out[count++] = name_attr(TT_CAPTURED_OP, op->type ? op->type : op->name);
    out[count++] = (tt_attr){intern(TT_CAPTURED_PLACE), intern(place)};
    for (const tt_attr *attr = tt_site_attrs(op); attr < tt_site_attrs(op) + op->attr_count; attr++)
        for (size_t i = 0; i < TT_COUNT(copied) && count < MOST_CAPTURED; i++)
            if (tt_str_equal(tt_names_string(names, attr->key), tt_cstr(copied[i])))
                out[count++] = *attr;
    return count;
}

static uint32_t add_site(const tt_name_opts *opts, const capture_site *from)
{
    size_t count = TT_MIN(opts->attribute_count, TT_MAX_ATTRS - (from ? MOST_CAPTURED : 0));
    tt_site site = {intern(opts->name), intern(opts->type), intern(opts->category), intern(opts->device),
                    (uint32_t)count};
    tt_attr *attrs = malloc((count + MOST_CAPTURED) * sizeof *attrs);
    if (!attrs)
        return TT_NONE;
    for (size_t i = 0; i < count; i++)
        attrs[i] = (tt_attr){intern(opts->attributes[i].key), intern_value(&opts->attributes[i])};
    if (from && registry.ready)
        site.attr_count += (uint32_t)describe_capture(from, attrs + count);
    uint32_t id = tt_names_add_site(&registry.name_table.names, site, attrs);
    free(attrs);
    return id;
}

static tt_name define(const tt_name_opts *given, const capture_site *from)
{
    if (tt_self.depth) /* From a hook in an allocation of the library's own, which may hold the lock. */
        return (tt_name){0};
    tt_name_opts opts = {0};
    if (given)
        memcpy(&opts, given, given->size ? TT_MIN(given->size, sizeof opts) : sizeof opts);
    tt_host_state saved = lock();
    uint32_t id = add_site(&opts, from);
    unlock(saved);
    return (tt_name){or_zero(id)};
}

tt_name tt_define(const tt_name_opts *opts)
{
    return define(opts, NULL);
}

tt_name tt_define_captured(const tt_name_opts *opts, tt_name op, tt_name module, uint32_t place)
{
    return define(opts, &(capture_site){op, module, place});
}

tt_name tt_define_name(const char *name)
{
    return tt_define(&(tt_name_opts){.name = name});
}

tt_name tt_define_op(const char *op, const char *kernel)
{
    return tt_define(&(tt_name_opts){.name = op, .type = kernel});
}

tt_name tt_define_allocator(const char *name, const char *device)
{
    return tt_define(&(tt_name_opts){.name = name, .device = device});
}

tt_name tt_define_graph(const char *name, const char *device)
{
    return tt_define(&(tt_name_opts){.name = name, .device = device});
}

tt_name tt_define_step_kind(const char *name)
{
    return tt_define(&(tt_name_opts){.name = name, .category = TT_CATEGORY_STEP_KIND});
}

tt_name tt_define_step_amount(const char *name)
{
    return tt_define(&(tt_name_opts){.name = name, .category = TT_CATEGORY_STEP_AMOUNT});
}

tt_phase tt_define_phase(const char *name)
{
    tt_host_state saved = lock();
    uint32_t text = intern(name);
    uint32_t index = tt_names_add_phase(&registry.name_table.names, (tt_phase_def){text, text, TT_PHASE_COLUMN});
    unlock(saved);
    return (tt_phase){index == TT_NONE ? 0 : index + 1};
}

tt_session tt_define_session(const char *name)
{
    return (tt_session){tt_registry_string(name)};
}

/* EEXIST if it has that value already. */
static int set_fact(const char *key, const char *value)
{
    if (strlen(key) > TT_MAX_STRING || strlen(value) > TT_MAX_STRING)
        return E2BIG;
    tt_host_state saved = lock();
    uint32_t id = intern(key);
    const char *old = tt_name_table_fact(&registry.name_table, id);
    int error = old && strcmp(old, value) == 0                                     ? EEXIST
                : tt_name_table_set_fact(&registry.name_table, id, tt_cstr(value)) ? 0
                                                                                   : ENOMEM;
    unlock(saved);
    return error;
}

int tt_set_metadata(const char *key, const char *value)
{
    if (!key || !*key || tt_str_starts(tt_cstr(key), TT_STR("tt.")))
        return EINVAL;
    int error = set_fact(key, value ? value : "");
    tt_control_meet_recorder();
    return error == EEXIST ? 0 : error;
}

void tt_set_process_name(const char *name)
{
    set_fact(process_name_key, name ? name : "");
}

void tt_notice(const char *topic, const char *text)
{
    char key[128];
    snprintf(key, sizeof key, TT_NOTICE_PREFIX "%s", topic ? topic : "");
    if (!text || !tt_capturing() || !tt_rings_are_ours() || set_fact(key, text))
        return;
    tt_host_state saved = tt_enter();
    (void)tt_control_wake();
    if (!tt_link_is_open()) /* A recorder says it once for the whole job. */
        tt_failure_say(text, "");
    tt_leave(saved);
}

void tt_registry_before_fork(void)
{
    pthread_mutex_lock(&registry.lock);
}

void tt_registry_after_fork(bool in_child)
{
    if (in_child && registry.ready) {
        tt_name_table *name_table = &registry.name_table;
        registry.shared = false;
        registry.next_try = 0;
        tt_name_table_adopt(name_table, (uint32_t)getpid());
        const char *const not_inherited[] = {process_name_key, TT_CUDA_RECORDS_KEY};
        for (size_t i = 0; i < TT_COUNT(not_inherited); i++) {
            uint32_t key = tt_intern_find(&name_table->names.strings, tt_cstr(not_inherited[i]));
            if (tt_name_table_fact(name_table, key))
                tt_name_table_set_fact(name_table, key, TT_STR(""));
        }
    }
    pthread_mutex_unlock(&registry.lock);
}
