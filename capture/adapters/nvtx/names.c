#include "adapters/nvtx/names.h"

#include <errno.h>
#include <stdatomic.h>
#include <tracetool/adapter.h>

#include "base/codepoint.h"
#include "base/intern.h"

enum { MAX_PATTERNS = 1 << 14, MAX_VARIANTS = 1 << 14, MAX_VARIANTS_OF_PATTERN = 1000, SLOTS = 1 << 16 };

/* A message is known by its 64-bit hash alone. Slots are never freed, and at most half are taken. */
typedef struct {
    _Atomic uint64_t hash;
    _Atomic uint32_t name;
    _Atomic uint32_t variants; /* Of a pattern: how many messages that fit it have a name of their own. */
} slot;

static slot slots[SLOTS];
static _Atomic uint32_t patterns, variants;
static char *_Atomic domains[TT_NVTX_DOMAINS];

uint32_t tt_nvtx_domain(const char *name)
{
    int saved_errno = errno;
    char *copy = strndup(name ? name : "", TT_NVTX_TEXT);
    errno = saved_errno;
    uint32_t id = copy ? 1 : TT_NVTX_DOMAINS - 1;
    for (; id < TT_NVTX_DOMAINS - 1; id++) {
        char *present = NULL;
        if (atomic_compare_exchange_strong(&domains[id], &present, copy))
            return id; /* NOLINT(clang-analyzer-unix.Malloc): the table has it. */
        if (strcmp(present, copy) == 0)
            break;
    }
    free(copy);
    return id;
}

static bool take_one(_Atomic uint32_t *count, uint32_t limit)
{
    return *count < limit && (*count)++ < limit;
}

/* NULL if the text has none and is not to get one. */
static slot *slot_of(uint32_t domain, tt_str text, bool add)
{
    uint64_t hash = (tt_hash(text) + domain * UINT64_C(0x9e3779b97f4a7c15)) | UINT64_C(1) << 63;
    for (size_t i = hash % SLOTS;; i = (i + 1) % SLOTS) {
        uint64_t present = slots[i].hash;
        if (!present && !add)
            return NULL;
        if ((!present && atomic_compare_exchange_strong(&slots[i].hash, &present, hash)) || present == hash)
            return &slots[i];
    }
}

/* Threads that race here get the same name. */
static tt_name name_in(slot *s, uint32_t domain, tt_str text)
{
    tt_name name = {s->name};
    if (TT_LIKELY(name.id))
        return name;
    char message[TT_NVTX_TEXT + 1] = "";
    memcpy(message, text.at, text.len);
    const char *domain_name = domains[domain];
    tt_attribute attribute = {.key = "domain", .text = domain_name ? domain_name : "(other domains)"};
    name = tt_define(&(tt_name_opts){.size = sizeof(tt_name_opts),
                                     .name = message,
                                     .category = "nvtx",
                                     .attributes = &attribute,
                                     .attribute_count = domain != 0});
    s->name = name.id;
    return name;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static tt_str pattern_of(tt_str text, char *room)
{
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!is_digit(text.at[i]))
            room[len++] = text.at[i];
        else if (i == 0 || !is_digit(text.at[i - 1]))
            room[len++] = '#';
    }
    return (tt_str){room, len};
}

static tt_name name_unknown(uint32_t domain, tt_str text)
{
    char room[TT_NVTX_TEXT];
    tt_str pattern = pattern_of(text, room);
    slot *shared = slot_of(domain, pattern, false);
    if (!shared && take_one(&patterns, MAX_PATTERNS))
        shared = slot_of(domain, pattern, true);
    if (!shared) {
        pattern = TT_STR("(other names)");
        shared = slot_of(domain, pattern, true);
    } else if (!tt_str_equal(pattern, text) && take_one(&shared->variants, MAX_VARIANTS_OF_PATTERN) &&
               take_one(&variants, MAX_VARIANTS)) {
        return name_in(slot_of(domain, text, true), domain, text);
    }
    return name_in(shared, domain, pattern);
}

tt_name tt_nvtx_name(uint32_t domain, const char *message)
{
    tt_str text = message ? (tt_str){message, strnlen(message, TT_NVTX_TEXT)} : TT_STR("");
    while (text.len && (text.at[text.len] & 0xc0) == 0x80) /* Cut between characters. */
        text.len--;
    slot *known = slot_of(domain, text, false);
    return TT_LIKELY(known) ? name_in(known, domain, text) : name_unknown(domain, text);
}

const char *tt_nvtx_narrow(const wchar_t *wide, tt_nvtx_text *room)
{

    size_t len = 0;
    for (; wide && *wide && len < TT_NVTX_TEXT; wide++)
        len += tt_utf8_encode((uint32_t)*wide, room->text + len);
    room->text[len] = '\0';
    return room->text;
}
