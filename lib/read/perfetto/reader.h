/* What the parts of the Perfetto reader share. Field numbers are those of perfetto_trace.proto.
 *
 * Packets come in any order of time, and a track may be described after its events. So there are two stages: packets
 * become records in a sorter; then, in order of time, beginnings are paired with ends and given to the builder.
 *
 * The first failure is kept in `status`. After it no message has any more fields, so every loop ends. */
#ifndef TT_READ_PERFETTO_READER_H
#define TT_READ_PERFETTO_READER_H

#include "input/input.h"
#include "read/common/builder.h"
#include "util/protobuf.h"

#define PF_NUMBER(field) TT_PROTO_TAG(field, TT_WIRE_VARINT)
#define PF_WORD(field) TT_PROTO_TAG(field, TT_WIRE_FIXED64)
#define PF_BYTES(field) TT_PROTO_TAG(field, TT_WIRE_BYTES)
#define PF_IS(text, literal) tt_str_equal(text, TT_STR(literal))
#define PF_NO_ID INT64_MIN

enum { PF_MOST_TRACKS = 1 << 18 };

/* The spaces of a sequence's interned ids. */
enum { PF_CATEGORIES, PF_NAMES, PF_KEYS, PF_TEXTS, PF_GPU_NAMES, PF_KERNELS, PF_KERNEL_ARGS, PF_CONTEXTS, PF_COUNTERS };

typedef TT_VEC(uint64_t) pf_numbers;

/* One writer's packets, and the state that they build up. */
typedef struct {
    tt_map interned;     /* Ids in `texts`. */
    uint32_t generation; /* Changes when its state is cleared; no other sequence has the same. */
    uint32_t default_clock;
    uint64_t default_track;
    pf_numbers default_counters[2]; /* The tracks of events' extra integers, and of their extra reals. */
    int64_t pid, tid, legacy_time;  /* From a thread descriptor outside any track. */
    bool is_valid, has_events;
} pf_sequence;

typedef struct {
    int64_t time, offset; /* From this reading on, the offset gives that of `reference`. */
} pf_clock_link;

typedef struct {
    TT_VEC(pf_clock_link) links;
    uint64_t unit, latest;
    uint32_t reference; /* A clock's id. */
    bool is_incremental;
} pf_clock;

/* A track of the file's. */
typedef struct {
    int64_t pid, tid;
    int64_t multiplier, sum;      /* Of a counter; the sum may be the bits of a double. */
    uint32_t generation;          /* Of the sequence that the sum is for. */
    uint32_t name, parent, owner; /* A string; a track plus one; the same, for the process of its PyTorch file. */
    uint32_t site;                /* Of a counter, once it has had a value. */
    uint32_t begun, ended;
    uint32_t innermost; /* The second stage's open slice, plus one. */
    bool is_incremental;
    bool ends_are_known; /* Its latest slice came with a length, so the next end says nothing. */
    bool is_process, has_host_work;
} pf_track;

typedef enum {
    PF_END,
    PF_BEGIN,
    PF_COMPLETE,   /* `key` is its length. */
    PF_UNFINISHED, /* Its end is only there for viewers. */
    PF_INSTANT,
    PF_LEVEL, /* A counter that its track names. */
} pf_edge;

/* An event between the stages. Only as much of it is stored as is used. */
typedef struct {
    uint64_t offset; /* Of its packet. */
    uint64_t key;    /* Of a beginning or an end: how many came before it on its track. */
    uint32_t track;
    uint8_t edge, kind, has; /* A beginning of kind 0 only takes its end with it. */
    bool is_async;           /* `key` is the id that it pairs by. */
    uint32_t site;
    uint32_t place; /* In our own export, the toolkit's track; in others, a device's stream or a thread; plus one. */
    uint16_t phase; /* Plus one. */
    int64_t step, value[TT_VALUES];
} pf_record;

typedef struct {
    tt_str key;
    size_t start, end; /* Its JSON, in `json`. */
    int64_t integer;
    bool is_integer;
} pf_argument;

/* What a track event or a render stage says of itself. */
typedef struct {
    tt_str name, category;
    uint64_t flow;
    bool has_flow;
} pf_label;

/* The parts of the packet in hand. One that is absent has no address. */
typedef struct {
    tt_str event, track, interned, defaults, snapshot, thread, render_stage, gpu_counters, own;
    uint64_t timestamp;
    uint32_t sequence, clock, flags, other;
    bool has_timestamp, follows_loss, is_first;
} pf_packet;

typedef struct {
    tt_builder builder;
    tt_sorter *sorter;
    tt_input *input;
    tt_status status;
    tt_error *err;

    uint64_t offset;   /* Of the packet in hand, or of the compressed one that holds it. */
    const char *start; /* Where that is in memory; NULL inside a compressed one. */
    tt_buf unpacked;
    uint64_t unpacked_bytes, packets, records, chunks_lost;
    uint32_t first_unread; /* The field of the first packet that had data of another kind. */

    TT_VEC(pf_sequence) sequences;
    tt_map sequence_at;
    pf_sequence *sequence; /* The packet's. */
    uint32_t generations;
    tt_interner texts;
    size_t state_bytes;
    uint64_t recalled_bytes; /* Of the interned texts, once for each use. */

    TT_VEC(pf_clock) clocks;
    tt_map clock_at;
    uint32_t trace_clock;
    bool has_times; /* Some are on the trace's clock already. */

    TT_VEC(pf_track) tracks;
    tt_map track_at;
    tt_map places; /* The toolkit's tracks. */
    int64_t only_host;

    TT_VEC(pf_argument) arguments;
    tt_buf json, categories, text;
    pf_numbers counter_tracks[2], counter_values[2];

    /* Who wrote it. */
    uint64_t kinds;
    bool is_ours, is_pytorchs, is_rocprofs;
    uint32_t owner; /* For new tracks. */
    uint32_t turns; /* How often, since PyTorch's header, a beginning has followed an end. */
    bool is_after_end, is_interleaved;
    tt_map own_ids;
    TT_VEC(tt_attr) own_facts;
    TT_VEC(struct pf_own_source) own_sources;
    uint32_t own_tracks;
} pf_reader;

/* reader.c */
void tt_pf_fail(pf_reader *r, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For a message whose fields have ended; it does nothing unless they ended badly. */
void tt_pf_check(pf_reader *r, const tt_proto *in);
void tt_pf_count(pf_reader *r, tt_tally_kind kind);
void tt_pf_add(pf_reader *r, int64_t time, pf_record *record);

/* Returns `ok`, which is false when memory has run out. */
static inline bool pf_need(pf_reader *r, bool ok)
{
    if (TT_UNLIKELY(!ok) && r->status == TT_OK)
        r->status = tt_no_memory(r->err);
    return ok;
}

static inline bool pf_next(pf_reader *r, tt_proto *in, tt_proto_field *field)
{
    if (TT_LIKELY(r->status == TT_OK && tt_proto_next(in, field)))
        return true;
    if (TT_UNLIKELY(in->cause))
        tt_pf_check(r, in);
    return false;
}

/* For a message that may be absent. */
static inline tt_proto pf_open(tt_str message)
{
    return tt_proto_of(message.at ? message : TT_STR(""));
}

static inline uint32_t pf_string(pf_reader *r, tt_str text)
{
    return tt_namer_string(&r->builder.namer, text);
}

static inline void pf_set_value(pf_record *record, unsigned slot, int64_t value)
{
    record->value[slot] = value;
    record->has |= (uint8_t)(1u << slot);
}

/* The last value of one field; 0, or empty, if there is none. */
tt_proto_field tt_pf_field(pf_reader *r, tt_str message, uint32_t tag);
/* Appends one number of a repeated field, or all that are packed in it. `width` is 8 for doubles, and else 0. */
void tt_pf_add_numbers(pf_reader *r, pf_numbers *to, const tt_proto_field *field, size_t width);

/* packets.c */
void tt_pf_read_packets(pf_reader *r);

/* sequences.c. The first is false if the packet cannot be read, for lack of state. */
bool tt_pf_enter_sequence(pf_reader *r, const pf_packet *packet);
/* Valid until the next packet. It has no address if the id is unknown. */
tt_str tt_pf_interned(pf_reader *r, unsigned table, uint64_t id);
/* Counts bytes that last as long as the reader, against a limit. */
bool tt_pf_charge(pf_reader *r, size_t bytes);

/* clocks.c */
enum { PF_REALTIME = 1, PF_MONOTONIC = 3, PF_BOOTTIME = 6 };
void tt_pf_take_snapshot(pf_reader *r, tt_str snapshot);
/* Call once for each packet with a timestamp. It gives the nanoseconds on the packet's clock. */
bool tt_pf_read_clock(pf_reader *r, uint32_t clock, uint64_t timestamp, int64_t *time);
bool tt_pf_to_trace_time(pf_reader *r, uint32_t clock, int64_t *time);
/* What to add to the trace's times, so that they count from 1970; 0 if the file does not say. */
int64_t tt_pf_time_base(const pf_reader *r);

/* tracks.c. The first two give TT_NONE on failure. */
enum { PF_BY_UUID, PF_BY_THREAD, PF_BY_PID, PF_BY_QUEUE, PF_BY_GPU };
uint32_t tt_pf_track(pf_reader *r, unsigned space, uint64_t key);
uint32_t tt_pf_thread(pf_reader *r, int64_t pid, int64_t tid);
void tt_pf_describe_track(pf_reader *r, tt_str descriptor);
/* For the second stage: the toolkit's track for a record. */
void tt_pf_find_host(pf_reader *r);
uint32_t tt_pf_place(pf_reader *r, const pf_record *record);

/* arguments.c: those of the event in hand. */
void tt_pf_add_annotation(pf_reader *r, tt_str message);
/* Its JSON is what `json` has from `start` on. */
void tt_pf_add_argument(pf_reader *r, tt_str key, size_t start);
void tt_pf_add_integer(pf_reader *r, tt_str key, int64_t value);
/* Appends the text to `json`; as a string, unless it is valid JSON. */
void tt_pf_add_json(pf_reader *r, tt_str text);
pf_argument *tt_pf_argument(pf_reader *r, tt_str key);
/* These take the argument out, so that it is no attribute. */
void tt_pf_drop(pf_reader *r, const tt_str *keys, size_t count);
bool tt_pf_take_integer(pf_reader *r, tt_str key, int64_t *value);
/* The site, with the arguments that are left as its attributes. `device` is an index after `prefix`, which may be NULL.
 */
uint32_t tt_pf_site(pf_reader *r, const pf_label *label, const char *prefix, int64_t device);

static inline void pf_forget_arguments(pf_reader *r)
{
    r->arguments.len = r->json.len = 0;
}

static inline tt_str pf_json_of(const pf_reader *r, const pf_argument *argument)
{
    return (tt_str){tt_buf_view(&r->json).at + argument->start, argument->end - argument->start};
}

/* meanings.c: these give a record its kind, site and values. */
void tt_pf_name_slice(pf_reader *r, pf_label *label, pf_record *record);
void tt_pf_name_instant(pf_reader *r, pf_label *label, pf_record *record);
/* rocprof.c. False if the event is not rocprofv3's. */
bool tt_pf_name_rocprof(pf_reader *r, pf_label *label, pf_record *record);

/* track_events.c and gpu.c. `time` is NULL if the packet has none that can be used. */
void tt_pf_take_event(pf_reader *r, const pf_packet *packet, const int64_t *time);
void tt_pf_take_render_stage(pf_reader *r, tt_str message, int64_t time);
void tt_pf_take_gpu_counters(pf_reader *r, tt_str message, int64_t time);

/* exported.c. The first takes the definitions, and fills in the record. False if there is no event. */
bool tt_pf_take_own(pf_reader *r, tt_str own, pf_record *record);
void tt_pf_restore_sources(pf_reader *r);

/* slices.c: the second stage. */
void tt_pf_pair_slices(pf_reader *r);

#endif
