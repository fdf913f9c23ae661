#include "read/common/namer.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_text.h"
#include "util/utf8.h"

/* The memories of keys and of texts are only caches, and start afresh past these. */
enum { KEY_BYTES = 8 << 20, TEXT_BYTES = 1 << 20 };

bool tt_namer_recall(const tt_namer *namer, uint64_t *meaning)
{
    uint32_t id = tt_intern_find(&namer->keys, tt_buf_view(&namer->key));
    if (id != TT_NONE)
        *meaning = namer->meanings.at[id];
    return id != TT_NONE;
}

uint64_t tt_namer_remember(tt_namer *namer, uint64_t meaning)
{
    if (namer->keys.bytes.len > KEY_BYTES)
        tt_interner_free(&namer->keys);
    uint32_t id = TT_RESERVE(namer->meanings, namer->keys.items.len + 1)
                      ? tt_intern(&namer->keys, tt_buf_view(&namer->key))
                      : TT_NONE;
    if (id != TT_NONE)
        namer->meanings.at[id] = meaning;
    return meaning;
}

static uint32_t checked(tt_namer *namer, uint32_t id)
{
    namer->failed |= id == TT_NONE;
    return id == TT_NONE ? 0 : id;
}

static uint32_t add_to_dictionary(tt_namer *namer, tt_str text, bool was_repaired)
{
    if (!tt_utf8_valid(text)) {
        namer->repaired.len = 0;
        tt_utf8_repair(&namer->repaired, text);
        text = tt_buf_view(&namer->repaired);
        was_repaired = true;
    }
    namer->past_limit |= text.len > TT_MAX_STRING;
    tt_source *source = &namer->source->base;
    tt_names *names = &source->trace->names;
    pthread_mutex_lock(&source->trace->lock);
    size_t known = names->strings.items.len;
    uint32_t id = tt_names_add_string(names, text);
    pthread_mutex_unlock(&source->trace->lock);
    tt_tally(source, TT_TALLY_REPAIRED, was_repaired && id == known, "%s", source->path);
    return checked(namer, id);
}

/* A new site is mostly made of old strings. */
static uint32_t add_string(tt_namer *namer, tt_str text, bool was_repaired)
{
    if (namer->texts.bytes.len > TEXT_BYTES) {
        tt_interner_free(&namer->texts);
        namer->text_ids.len = 0;
    }
    uint32_t at = TT_RESERVE(namer->text_ids, namer->text_ids.len + 1) ? tt_intern(&namer->texts, text) : TT_NONE;
    if (at == namer->text_ids.len)
        namer->text_ids.at[namer->text_ids.len++] = add_to_dictionary(namer, text, was_repaired);
    return checked(namer, at == TT_NONE ? at : namer->text_ids.at[at]);
}

uint32_t tt_namer_string(tt_namer *namer, tt_str text)
{
    return text.len ? add_string(namer, text, false) : 0;
}

uint32_t tt_namer_numbered(tt_namer *namer, const char *prefix, int64_t number)
{
    char text[64];
    snprintf(text, sizeof text, "%s%" PRId64, prefix, number);
    return tt_namer_string(namer, tt_cstr(text));
}

static uint32_t add_unescaped(tt_namer *namer, tt_str bare)
{
    bool has_control = false;
    for (size_t i = 0; i < bare.len; i++)
        has_control |= (uint8_t)bare.at[i] < ' ';
    namer->text.len = 0;
    bool has_backslash = tt_json_unescape(&namer->text, bare);
    return add_string(namer, tt_buf_view(&namer->text), has_control || has_backslash);
}

uint32_t tt_namer_json_text(tt_namer *namer, tt_str value)
{
    if (tt_json_is_string(value))
        return add_unescaped(namer, tt_json_bare(value));
    return tt_str_equal(value, TT_STR("null")) ? 0 : tt_namer_string(namer, tt_json_whole(value));
}

/* The value is in `text`. */
static void add_attr(tt_namer *namer, uint32_t key)
{
    tt_attr attr = {key, tt_namer_string(namer, tt_buf_view(&namer->text))};
    namer->failed |= !TT_PUSH(namer->attrs, attr);
}

void tt_namer_attr(tt_namer *namer, tt_json_member member)
{
    uint32_t key = add_unescaped(namer, member.key);
    namer->text.len = 0;
    tt_json_compact(&namer->text, member.value);
    add_attr(namer, key);
}

void tt_namer_text_attr(tt_namer *namer, tt_str key, tt_str text)
{
    namer->text.len = 0;
    tt_json_quote(&namer->text, text);
    add_attr(namer, tt_namer_string(namer, key));
}

uint32_t tt_namer_site(tt_namer *namer, tt_site site)
{
    tt_trace *trace = namer->source->base.trace;
    namer->past_limit |= namer->attrs.len > TT_MAX_ATTRS;
    site.attr_count = (uint32_t)namer->attrs.len;
    namer->attrs.len = 0;
    pthread_mutex_lock(&trace->lock);
    namer->past_limit |= tt_site_text_size(&trace->names, site, namer->attrs.at) > TT_MAX_STRING;
    uint32_t id = tt_names_add_site(&trace->names, site, namer->attrs.at);
    pthread_mutex_unlock(&trace->lock);
    return checked(namer, id);
}

uint32_t tt_namer_track(tt_namer *namer, uint32_t sess, uint32_t thread, uint32_t group)
{
    tt_parsed *source = namer->source;
    tt_trace *trace = source->base.trace;
    const tt_track track = {.sess = sess, .thread = thread, .group = group, .process = source->base.index};
    pthread_mutex_lock(&trace->lock);
    uint32_t id = TT_RESERVE(trace->names.tracks, trace->names.tracks.len + 1)
                      ? tt_intern(&source->track_keys, (tt_str){(const char *)&track, sizeof track})
                      : TT_NONE;
    if (id != TT_NONE && (id += source->first_track) == trace->names.tracks.len)
        id = tt_names_add_track(&trace->names, track);
    pthread_mutex_unlock(&trace->lock);
    return checked(namer, id);
}

tt_status tt_namer_check(const tt_namer *namer, const char *path, uint64_t offset, tt_error *err)
{
    if (namer->past_limit)
        return tt_fail_in(err, TT_BAD_INPUT, path,
                          "after byte %llu: an event has over %d MiB of names and arguments, or over %d arguments",
                          (unsigned long long)offset, TT_MAX_STRING >> 20, TT_MAX_ATTRS);
    TT_NEED(!namer->failed && !namer->key.failed && !namer->text.failed && !namer->repaired.failed, err);
    return TT_OK;
}

void tt_namer_free(tt_namer *namer)
{
    tt_interner_free(&namer->keys);
    tt_interner_free(&namer->texts);
    free(namer->text_ids.at);
    free(namer->key.at);
    free(namer->meanings.at);
    free(namer->attrs.at);
    free(namer->text.at);
    free(namer->repaired.at);
}
