/* Splits one object of a Chrome trace's event array into its members and arguments.
 *
 * Most of a trace is the same keys and white space over and over. So the scanner remembers each *lead*, the text from
 * one value to the next, and which leads came after it; a right guess passes a key with one comparison. */
#ifndef TT_READ_CHROME_SCAN_H
#define TT_READ_CHROME_SCAN_H

#include "base/intern.h"
#include "util/json.h"

enum { TT_F_PH, TT_F_CAT, TT_F_NAME, TT_F_PID, TT_F_TID, TT_F_TS, TT_F_DUR, TT_F_ID, TT_F_OTHER, TT_F_ARGS };

/* What an argument is for, if it is not one of an event's values. */
enum { TT_ARG_ATTRIBUTE = -1, TT_ARG_DROPPED = -2 };
/* That depends on what it is an argument of. */
enum { TT_OF_SPAN, TT_OF_MEMORY, TT_OF_MARK, TT_ARG_OWNERS };

typedef struct {
    tt_json_member member;
    int8_t role[TT_ARG_OWNERS];
} tt_chrome_arg;

enum { TT_LEAD_WORDS = 4 };

typedef struct {
    uint64_t words[TT_LEAD_WORDS], masks[TT_LEAD_WORDS]; /* Its first bytes, which are nearly always all. */
    uint32_t len, key_at, key_len;
    uint32_t next[2]; /* The leads that followed it last, and the time before. */
    uint8_t field;
    int8_t role[TT_ARG_OWNERS];
} tt_lead;

/* Zero-initialised means empty. */
typedef struct {
    tt_str fields[TT_F_ARGS + 1]; /* As written; empty if absent. */
    TT_VEC(tt_chrome_arg) args;
    tt_interner texts;
    TT_VEC(tt_lead) leads;
} tt_chrome_scanner;

/* `at` is at the object's opening brace, and the text has 32 zeros after it. Returns as the functions of json.h do. */
const char *tt_chrome_scan(tt_chrome_scanner *scanner, tt_json *json, const char *at);
void tt_chrome_scanner_free(tt_chrome_scanner *scanner);

#endif
