#include "recorder/member.h"

#include <sys/mman.h>

#include "base/bytes.h"

static uint32_t string_of(const tt_member *m, uint32_t id)
{
    return id < m->strings.len ? m->strings.at[id] : 0;
}

/* Every word of a site, but its count, is a string. Sites keep their ids, since they stay distinct. */
static bool take_site(tt_member *m, tt_str entry)
{
    struct {
        tt_site site;
        tt_attr attrs[TT_MAX_ATTRS];
    } copy;
    uint32_t words[sizeof copy / sizeof(uint32_t)];
    size_t len = TT_MIN(entry.len, sizeof copy);
    if (len < sizeof copy.site)
        return true;
    memcpy(words, entry.at, len);
    for (size_t i = 0; i < len / sizeof *words; i++)
        words[i] = string_of(m, words[i]);
    memcpy(&copy, words, len);
    copy.site.attr_count = (uint32_t)((len - sizeof copy.site) / sizeof *copy.attrs);
    return tt_site_text_size(&m->name_table.names, copy.site, copy.attrs) > TT_MAX_STRING ||
           tt_names_add_site(&m->name_table.names, copy.site, copy.attrs) != TT_NONE;
}

static bool take_phase(tt_member *m, tt_str entry)
{
    tt_phase_def phase = {0};
    memcpy(&phase, entry.at, TT_MIN(entry.len, sizeof phase));
    phase = (tt_phase_def){string_of(m, phase.name), string_of(m, phase.interval), phase.flags};
    return tt_names_add_phase(&m->name_table.names, phase) != TT_NONE;
}

static bool take_fact(tt_member *m, tt_str entry)
{
    uint32_t key;
    if (entry.len < sizeof key)
        return true;
    memcpy(&key, entry.at, sizeof key);
    tt_str value = {entry.at + sizeof key, entry.len - sizeof key};
    m->host.hear_fact(m->host.recorder, tt_names_string(&m->name_table.names, string_of(m, key)), value);
    return tt_name_table_set_fact(&m->name_table, string_of(m, key), value);
}

static bool take_entry(tt_member *m, uint32_t kind, tt_str entry)
{
    if (kind == TT_ENTRY_STRING) {
        uint32_t id = tt_names_add_string(&m->name_table.names, entry);
        return id != TT_NONE && TT_PUSH(m->strings, id);
    }
    if (kind == TT_ENTRY_END && entry.len == sizeof(uint32_t))
        m->host.hear_end(m->host.recorder, tt_load32(entry.at));
    return kind == TT_ENTRY_SITE    ? take_site(m, entry)
           : kind == TT_ENTRY_PHASE ? take_phase(m, entry)
                                    : kind != TT_ENTRY_FACT || take_fact(m, entry);
}

static bool read_part(tt_member *m, tt_mapping mapping)
{
    const tt_journal_part *part = mapping.memory;
    uint64_t used = part->used;
    used = TT_MIN(used, mapping.size - sizeof *part);
    for (tt_entry entry; m->read + sizeof entry <= used; m->read += tt_entry_size(entry.len)) {
        memcpy(&entry, part->entries + m->read, sizeof entry);
        if (tt_entry_size(entry.len) <= used - m->read &&
            !take_entry(m, entry.kind, (tt_str){part->entries + m->read + sizeof entry, entry.len}))
            return false;
    }
    return true;
}

bool tt_member_catch_up(tt_member *m)
{
    while (m->journal.len) {
        if (!read_part(m, m->journal.at[0]))
            return false;
        if (m->journal.len == 1)
            break;
        munmap(m->journal.at[0].memory, m->journal.at[0].size);
        memmove(m->journal.at, m->journal.at + 1, --m->journal.len * sizeof *m->journal.at);
        m->read = 0;
    }
    return true;
}

static tt_name_table *hold(void *owner, tt_ring_context *context)
{
    tt_member *m = owner;
    if (!context || TT_MAX(context->session, context->label) >= m->strings.len) {
        m->host.take_deliveries(m->host.recorder);
        if (!tt_member_catch_up(m))
            return NULL;
    }
    if (context) {
        context->session = string_of(m, context->session);
        context->label = string_of(m, context->label);
    }
    m->name_table.lacks_names |= m->page && m->page->lacks_names;
    return &m->name_table;
}

static void release(void *owner)
{
    (void)owner;
}

static bool has_room(void *owner)
{
    const tt_member *m = owner;
    tt_heartbeat_send(&m->page->heartbeat);
    return m->host.has_room(m->host.recorder);
}

static uint64_t capacity_of(size_t size)
{
    return size > sizeof(tt_ring) ? (size - sizeof(tt_ring)) / sizeof(uint64_t) : 0;
}

static tt_ring *ring_at(void *owner, size_t index, uint64_t *capacity)
{
    const tt_member *m = owner;
    if (index >= m->rings.len)
        return NULL;
    *capacity = capacity_of(m->rings.at[index].size);
    return m->rings.at[index].memory;
}

/* One epoch for the whole job, whatever happens to the date meanwhile. A start that is not within the job has been
 * overwritten. */
static tt_timeline start_of(const tt_wire_page *page, tt_timeline job)
{
    tt_timeline own = page->start;
    int64_t ns = (int64_t)((uint64_t)own.last.ns - (uint64_t)own.epoch + (uint64_t)job.epoch);
    if (own.last.tick >= job.last.tick && own.last.tick <= tt_ticks_boundary() && ns >= job.last.ns &&
        ns <= tt_monotonic_ns() + job.epoch) {
        job.last.tick = own.last.tick;
        job.last.ns = ns;
    }
    return job;
}

tt_member *tt_member_new(tt_member_host host, const tt_delivery *page, tt_log_writer *writer, tt_timeline job)
{
    tt_member *m = page->size == sizeof(tt_wire_page) ? malloc(sizeof *m) : NULL;
    if (!m) {
        munmap(page->memory, page->size);
        return NULL;
    }
    *m = (tt_member){.host = host, .sender = page->sender, .pid = page->pid, .page = page->memory};
    m->name_table.pid = (uint32_t)m->page->pid;
    m->ancestors = m->page->ancestors;
    m->narrow = m->page->narrow;
    m->image = m->page->image;
    tt_timeline start = start_of(m->page, job);
    if (tt_names_init(&m->name_table.names) && TT_PUSH(m->strings, 0) &&
        (m->collector = tt_collector_new((tt_collector_source){m, ring_at, hold, release, has_room, host.resolution},
                                         writer, start, m->narrow)))
        return m;
    tt_member_free(m);
    return NULL;
}

bool tt_member_add(tt_member *m, const tt_delivery *delivery)
{
    tt_mapping mapping = {delivery->memory, delivery->size};
    uint64_t capacity = capacity_of(mapping.size);
    bool taken = delivery->kind == TT_WIRE_RING
                     ? capacity && !(capacity & (capacity - 1)) && TT_PUSH(m->rings, mapping)
                     : mapping.size >= sizeof(tt_journal_part) && TT_PUSH(m->journal, mapping);
    if (!taken)
        munmap(mapping.memory, mapping.size);
    return taken;
}

size_t tt_member_distance(const tt_member *m, const tt_member *other)
{
    if (m->process == other->process)
        return 0;
    for (size_t i = 0; i < TT_MOST_ANCESTORS && m->ancestors.at[i]; i++)
        if ((uint32_t)m->ancestors.at[i] == other->name_table.pid)
            return i + 1;
    return SIZE_MAX;
}

void tt_member_detach(tt_member *m)
{
    if (!m->page)
        return;
    m->page->closed = true;
    tt_wakeup_signal(&m->page->flushed);
    for (size_t i = 0; i < m->rings.len; i++) {
        tt_wakeup_signal(&((tt_ring *)m->rings.at[i].memory)->room);
        munmap(m->rings.at[i].memory, m->rings.at[i].size);
    }
    for (size_t i = 0; i < m->journal.len; i++)
        munmap(m->journal.at[i].memory, m->journal.at[i].size);
    munmap(m->page, sizeof *m->page);
    m->page = NULL;
    m->rings.len = m->journal.len = 0;
}

void tt_member_free(tt_member *m)
{
    tt_member_detach(m);
    tt_collector_free(m->collector);
    tt_name_table_free(&m->name_table);
    free(m->rings.at);
    free(m->journal.at);
    free(m->strings.at);
    free(m);
}
