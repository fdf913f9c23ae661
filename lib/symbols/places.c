#include "symbols/places.h"

#include <inttypes.h>

#include "base/json_text.h"
#include "symbols/demangle.h"
#include "symbols/lines.h"
#include "util/arrays.h"
#include "util/json_value.h"
#include "util/text.h"
#include "util/utf8.h"

enum { MAX_NAME = 400, MAX_PATH = 4096, MAX_NOTES = 5 };

typedef struct {
    tt_trace *trace;
    size_t unread; /* Modules. */
    tt_buf description, function, file, text, repaired, json, frames;
    /* Of the module in hand: */
    const char *path;
    tt_place_rank ceiling;
    tt_debug_info *lines; /* NULL if its file cannot be read. */
} resolver;

static tt_place_rank rank_of_module(const char *path)
{
    static const char *const runtimes[] = {"libc.so",  "libc-2.",       "ld-linux",     "ld-2.",
                                           "libdl.so", "libpthread.so", "libstdc++",    "libc++",
                                           "libgcc_s", "libgfortran",   "libtracetool", NULL};
    static const char *const system_folders[] = {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", NULL};
    static const char *const interpreters[] = {"python3", "libpython3", NULL}; /* Some come with their lines. */
    const char *name = basename(path);
    bool is_our_python_module = strstr(path, "/tracetool/_native.") != NULL;
    if (is_our_python_module || tt_str_starts_any(tt_cstr(name), runtimes))
        return TT_IN_RUNTIME;
    return tt_str_starts_any(tt_cstr(path), system_folders) || tt_str_starts_any(tt_cstr(name), interpreters)
               ? TT_IN_SYSTEM
               : TT_IN_USER;
}

static tt_place_rank rank_of_frame(const resolver *r, bool has_line)
{
    static const char *const runtime_names[] = {"std::", "__gnu_cxx::", "operator new", "__cxa_", NULL};
    static const char *const runtime_headers[] = {"/include/c++/", "/lib/gcc/", "/lib/clang/"};
    if (tt_str_starts_any(tt_buf_view(&r->function), runtime_names))
        return TT_IN_RUNTIME;
    for (size_t i = 0; has_line && i < TT_COUNT(runtime_headers); i++)
        if (strstr(r->file.at, runtime_headers[i]))
            return TT_IN_RUNTIME;
    tt_place_rank rank = !has_line && r->lines                             ? TT_IN_UNLINED
                         : has_line && strstr(r->file.at, "/usr/include/") ? TT_IN_SYSTEM
                                                                           : TT_IN_USER;
    return TT_MIN(rank, r->ceiling);
}

static void quote(resolver *r, tt_buf *out, const tt_buf *text)
{
    r->repaired.len = 0;
    tt_utf8_repair(&r->repaired, tt_buf_view(text));
    tt_json_quote(out, tt_buf_view(&r->repaired));
}

static uint32_t add_quoted(resolver *r, const tt_buf *text)
{
    r->json.len = 0;
    quote(r, &r->json, text);
    return tt_names_add_string(&r->trace->names, tt_buf_view(&r->json));
}

static bool out_of_memory(const resolver *r)
{
    return r->function.failed || r->file.failed || r->text.failed || r->repaired.failed || r->json.failed ||
           r->frames.failed;
}

/* Leaves the function, the file and the two together in the resolver's buffers. */
static void format_frame(resolver *r, const tt_place *place, const tt_source_frame *frame, bool has_line)
{
    r->function.len = r->file.len = r->text.len = 0;
    if (frame->symbol)
        tt_demangle(&r->function, frame->symbol);
    r->function.len = TT_MIN(r->function.len, MAX_NAME);
    bool has_name = r->function.len;
    if (has_name) {
        tt_buf_str(&r->text, tt_buf_view(&r->function));
        tt_buf_str(&r->text, TT_STR(" ("));
    } else {
        tt_buf_printf(&r->function, "%.*s+0x%" PRIx64, MAX_NAME, basename(r->path), place->address);
    }
    if (has_line) {
        if (frame->file[0] != '/' && frame->folder && frame->folder[0] == '/')
            tt_buf_printf(&r->file, "%.*s/", MAX_PATH, frame->folder);
        tt_buf_printf(&r->file, "%.*s", MAX_PATH, frame->file);
        tt_buf_str(&r->text, tt_buf_view(&r->file));
        tt_buf_printf(&r->text, ":%" PRIu64, frame->line);
    } else {
        tt_buf_printf(&r->text, "%.*s+0x%" PRIx64, MAX_NAME, basename(r->path), place->address);
    }
    if (has_name)
        tt_buf_byte(&r->text, ')');
}

static bool choose(resolver *r, tt_place *place, tt_place_rank rank, uint64_t line)
{
    place->rank = rank;
    place->function = add_quoted(r, &r->function);
    if (line && rank == TT_IN_USER) {
        place->file = add_quoted(r, &r->file);
        r->json.len = 0;
        tt_buf_printf(&r->json, "%" PRIu64, line);
        place->line = tt_names_add_string(&r->trace->names, tt_buf_view(&r->json));
    }
    return place->function != TT_NONE && place->file != TT_NONE && place->line != TT_NONE;
}

static bool resolve_place(resolver *r, tt_place *place)
{
    tt_source_frame frames[TT_MAX_INLINED] = {0};
    size_t count = r->lines ? tt_debug_info_at(r->lines, place->address, frames) : 1;
    r->frames.len = 0;
    for (size_t i = 0; i < count; i++) {
        bool has_line = frames[i].file && frames[i].line;
        format_frame(r, place, &frames[i], has_line);
        if (out_of_memory(r))
            return false;
        if (i)
            tt_buf_byte(&r->frames, ',');
        quote(r, &r->frames, &r->text);
        tt_place_rank rank = rank_of_frame(r, has_line);
        if ((!i || rank > place->rank) && !choose(r, place, rank, has_line ? frames[i].line : 0))
            return false;
    }
    place->frames = tt_names_add_string(&r->trace->names, tt_buf_view(&r->frames));
    return count && place->frames != TT_NONE && !out_of_memory(r);
}

static void note_unread(resolver *r, tt_binary_state state)
{
    if (++r->unread <= MAX_NOTES)
        tt_note(&r->trace->notes, TT_NOTE_REMARK,
                "%.*s %s, so its call sites are offsets; name a folder that has the original in TRACETOOL_SYMBOLS",
                MAX_PATH, r->path, state == TT_BINARY_CHANGED ? "has changed since it was recorded" : "cannot be read");
}

/* One at a time, so that only one binary's tables are in memory. */
static bool resolve_module(resolver *r, tt_place *first, tt_place *end, bool can_read)
{
    tt_str given = tt_trace_string(r->trace, first->module);
    json_t *parsed = tt_json_load(given, JSON_DECODE_ANY, NULL, &r->description.failed);
    r->description.len = 0;
    tt_buf_printf(&r->description, "%s", json_is_string(parsed) ? json_string_value(parsed) : "? ?");
    json_decref(parsed);
    if (r->description.failed)
        return false;
    char *identity = r->description.at, *space = strchr(identity, ' ');
    if (space)
        *space = '\0';
    r->path = space ? space + 1 : "?";
    r->ceiling = rank_of_module(r->path);
    tt_binary binary;
    tt_binary_state state = can_read ? tt_binary_open(&binary, identity, r->path) : TT_BINARY_GONE;
    if (can_read && state != TT_BINARY_FOUND)
        note_unread(r, state);
    r->lines = state == TT_BINARY_FOUND ? tt_debug_info_new(&binary) : NULL;
    bool ok = r->lines || state != TT_BINARY_FOUND;
    for (tt_place *place = first; ok && place < end; place++)
        ok = resolve_place(r, place);
    tt_debug_info_free(r->lines);
    if (can_read)
        tt_binary_close(&binary);
    return ok;
}

static int by_module(const void *a, const void *b)
{
    const tt_place *x = a, *y = b;
    return x->module != y->module ? TT_ORDER(x->module, y->module) : TT_ORDER(x->address, y->address);
}

bool tt_places_resolve(tt_places *places, tt_trace *trace)
{
    if (!places->all.len)
        return true;
    bool can_read = tt_elfutils_load(), ok = true;
    if (!can_read)
        tt_note(&trace->notes, TT_NOTE_REMARK,
                "call sites are offsets, since libdw.so.1 cannot be loaded; install elfutils");
    tt_place *all = places->all.at, *end = TT_END(places->all);
    qsort(all, places->all.len, sizeof *all, by_module);
    for (tt_place *place = all; place < end; place++)
        tt_map_probe(&places->index, place->address, place->module)->value = (uint32_t)(place - all);
    resolver r = {.trace = trace};
    for (tt_place *first = all, *next = all; ok && first < end; first = next) {
        while (next < end && next->module == first->module)
            next++;
        tt_progress(trace, "resolving call sites", (uint64_t)(first - all), places->all.len);
        ok = resolve_module(&r, first, next, can_read);
    }
    if (r.unread > MAX_NOTES)
        tt_note(&trace->notes, TT_NOTE_REMARK, "the same goes for %zu more file%s", r.unread - MAX_NOTES,
                tt_plural(r.unread - MAX_NOTES));
    TT_FREE_EACH(r.description.at, r.function.at, r.file.at, r.text.at, r.repaired.at, r.json.at, r.frames.at);
    return ok;
}

bool tt_places_add(tt_places *places, uint64_t address, uint32_t module)
{
    return TT_FIND_OR_PUSH(places->index, address, module, places->all,
                           (tt_place){.address = address, .module = module}) != TT_NONE;
}

void tt_places_free(tt_places *places)
{
    free(places->all.at);
    tt_map_free(&places->index);
}
