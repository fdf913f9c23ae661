/* NVTX lets one thread name another, and the capture library only itself. So names wait here for their threads. */
#ifndef TT_NVTX_THREADS_H
#define TT_NVTX_THREADS_H

#include <stdint.h>

void tt_nvtx_name_thread(uint32_t thread, const char *name);
/* Takes the name that waits for the calling thread, if any. */
void tt_nvtx_adopt_name(void);

#endif
