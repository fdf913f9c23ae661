/* Puts retention between a recorder and its file. */
#ifndef TT_CLI_RECORD_RETENTION_SINK_H
#define TT_CLI_RECORD_RETENTION_SINK_H

#include "recorder/sink.h"

/* A recorder's `open_sink`. The context is a tt_keep_opts. */
bool tt_open_retention_sink(void *context, tt_sink_file file, tt_sink *sink, char reason[TT_SINK_REASON_SIZE]);

#endif
