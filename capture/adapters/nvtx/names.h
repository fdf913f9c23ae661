/* NVTX's domains and messages as names. Nothing here takes a lock once a name is known. */
#ifndef TT_NVTX_NAMES_H
#define TT_NVTX_NAMES_H

#include <tracetool/capture.h>
#include <wchar.h>

enum { TT_NVTX_DOMAINS = 256, TT_NVTX_TEXT = 1024 };

/* Below TT_NVTX_DOMAINS, and never 0, which is the default domain. Those that find no room share the last. */
uint32_t tt_nvtx_domain(const char *name);
/* The names are bounded: messages that differ only in their numbers come to share one, as "step #". */
tt_name tt_nvtx_name(uint32_t domain, const char *message);

typedef struct {
    char text[TT_NVTX_TEXT + 4];
} tt_nvtx_text;

/* As UTF-8. */
const char *tt_nvtx_narrow(const wchar_t *wide, tt_nvtx_text *room);

#endif
