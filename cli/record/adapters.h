/* Finds what `record` loads into a program, and arranges for that in the environment. */
#ifndef TT_CLI_RECORD_ADAPTERS_H
#define TT_CLI_RECORD_ADAPTERS_H

#include <limits.h>
#include <stdbool.h>

#include "recorder/recorder.h"

#define TT_PYTHON_FOLDER "python"
#define TT_PYTHON_MODULE TT_PYTHON_FOLDER "/tracetool/_native.abi3.so"
#define TT_CUPTI_ADAPTER "libtracetool-cupti.so"
#define TT_NVTX_ADAPTER "libtracetool-nvtx.so"
#define TT_MALLOC_ADAPTER "libtracetool-malloc.so"

/* They lie in lib/tracetool, beside the command's own folder. False if this one does not; `path` says where it should.
 */
bool tt_find_adapter(const char *name, char path[PATH_MAX]);
bool tt_has_nvidia_driver(void);
/* Says which it cannot; of a GPU that goes unrecorded, in the log too. */
void tt_arrange_adapters(tt_recorder *recorder, bool cuda, bool heap);

#endif
