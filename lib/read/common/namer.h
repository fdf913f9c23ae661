/* One parsing thread's way into the trace's dictionary. It remembers what the input's own bytes stood for, so the
 * dictionary's lock is taken, and text is unescaped and checked, only for what is new. */
#ifndef TT_READ_COMMON_NAMER_H
#define TT_READ_COMMON_NAMER_H

#include "read/common/parsed.h"
#include "util/json.h"

/* Set `source`, and zero the rest. */
typedef struct {
    tt_parsed *source;
    tt_buf key; /* The caller builds it. Keys for different purposes start with different bytes. */
    tt_interner keys;
    TT_VEC(uint64_t) meanings;
    tt_interner texts; /* Strings that the dictionary has, and their ids there. */
    TT_VEC(uint32_t) text_ids;
    TT_VEC(tt_attr) attrs; /* For the next site. */
    tt_buf text, repaired;
    bool failed, past_limit;
} tt_namer;

static inline void tt_key_begin(tt_namer *namer, char purpose)
{
    namer->key.len = 0;
    tt_buf_add(&namer->key, &purpose, 1);
}

static inline void tt_key_add(tt_namer *namer, tt_str part)
{
    char *to = tt_buf_room(&namer->key, part.len + 4);
    if (!to)
        return;
    uint32_t len = (uint32_t)part.len;
    memcpy(to, &len, 4);
    if (len)
        memcpy(to + 4, part.at, len);
    namer->key.len += part.len + 4;
}

/* Whether the key is known, and what it stands for. */
bool tt_namer_recall(const tt_namer *namer, uint64_t *meaning);
/* Returns `meaning`. */
uint64_t tt_namer_remember(tt_namer *namer, uint64_t meaning);

/* These give id 0 on failure, which tt_namer_check then reports. */
uint32_t tt_namer_string(tt_namer *namer, tt_str text);
/* As "cuda:3". */
uint32_t tt_namer_numbered(tt_namer *namer, const char *prefix, int64_t number);
/* The text of a JSON string, or any other value as it is written. Null is empty. */
uint32_t tt_namer_json_text(tt_namer *namer, tt_str value);
void tt_namer_attr(tt_namer *namer, tt_json_member member);
void tt_namer_text_attr(tt_namer *namer, tt_str key, tt_str text);
/* Takes the attributes given since the last site. */
uint32_t tt_namer_site(tt_namer *namer, tt_site site);
uint32_t tt_namer_track(tt_namer *namer, uint32_t sess, uint32_t thread, uint32_t group);

/* `offset` is where the chunk that was just parsed starts. */
tt_status tt_namer_check(const tt_namer *namer, const char *path, uint64_t offset, tt_error *err);
void tt_namer_free(tt_namer *namer);

#endif
