/* Opens a log: one source for each of its processes. */
#include <inttypes.h>

#include "read/log_source.h"
#include "read/readers.h"

static void release(tt_source *base)
{
    tt_log_source *source = (tt_log_source *)base;
    tt_log_file_release(source->file);
    free(source->blocks.at);
    free(source->sites.at);
    free(source->tracks.at);
    free(source->phases.at);
}

static tt_log_source *add_source(tt_trace *trace, const char *path, tt_log_file *file)
{
    tt_log_source *source = tt_trace_add_source(trace, sizeof *source, path);
    if (!source)
        return NULL;
    source->base.open = tt_log_open_stream;
    source->base.release = release;
    source->base.format = "tracetool";
    source->base.profile = (tt_profile){.nanoseconds = true, .is_process = true};
    source->file = file;
    if (file)
        file->users++;
    return source;
}

static tt_status share_out_blocks(tt_log_source *first, tt_map *streams, tt_error *err)
{
    tt_trace *trace = first->base.trace;
    tt_log_file *file = first->file;
    for (tt_log_block *block = file->blocks.at; block < TT_END(file->blocks); block++) {
        const tt_block_header *header = &block->header;
        if (header->kind < TT_BLOCK_NAMES || header->kind > TT_BLOCK_CLOSE) {
            tt_tally(&first->base, TT_TALLY_UNKNOWN, header->kind != TT_BLOCK_INDEX && header->kind != TT_BLOCK_END,
                     "%s, byte %" PRIu64, first->base.path, block->offset);
            continue;
        }
        uint32_t index = tt_map_get(streams, header->stream, block->segment);
        if (index == TT_NONE) {
            TT_NEED(!streams->len || add_source(trace, first->base.path, file), err);
            index = (uint32_t)trace->sources.len - 1;
            TT_NEED(tt_map_put(streams, header->stream, block->segment, index), err);
        }
        tt_log_source *source = (tt_log_source *)trace->sources.at[index];
        bool has_times = header->kind == TT_BLOCK_EVENTS || header->kind == TT_BLOCK_CHECKPOINT;
        if (has_times && (header->min_time <= -TT_TIME_LIMIT || header->max_time >= TT_TIME_LIMIT ||
                          header->min_time > header->max_time)) {
            tt_tally_damage(&source->base, block->offset, "its times are impossible");
            continue;
        }
        TT_NEED(TT_PUSH(source->blocks, block), err);
        source->base.restated_kinds |= header->kind == TT_BLOCK_CHECKPOINT ? header->kinds : 0;
        if (header->kind == TT_BLOCK_EVENTS) {
            source->base.kinds |= header->kinds;
            source->base.first_time = TT_MIN(source->base.first_time, header->min_time);
        }
    }
    return TT_OK;
}

static bool find_eldest(tt_source *source, tt_map *by_process)
{
    uint32_t eldest = tt_map_get(by_process, source->process, 0);
    source->eldest = eldest == TT_NONE ? source->index : eldest;
    return !source->process || tt_map_put(by_process, source->process, 0, source->eldest);
}

tt_status tt_read_log(tt_trace *trace, tt_input *input, tt_error *err)
{
    tt_log_source *first = add_source(trace, input->file->name, NULL);
    TT_NEED(first, err);
    TT_TRY(tt_log_file_open(input, &first->base, &first->file, err));
    bool file_is_cut = first->base.tallies[TT_TALLY_CUT];
    tt_map streams = {0};
    tt_status status = share_out_blocks(first, &streams, err);
    tt_map_clear(&streams);
    for (size_t i = first->base.index; i < trace->sources.len && status == TT_OK; i++) {
        tt_log_source *source = (tt_log_source *)trace->sources.at[i];
        const tt_log_block *last = source->blocks.len ? source->blocks.at[source->blocks.len - 1] : NULL;
        if (!file_is_cut && last && last->header.kind != TT_BLOCK_CLOSE)
            tt_tally(&source->base, TT_TALLY_CUT, 1, "%s, byte %" PRIu64 ", where one process's events stop",
                     source->base.path, last->offset + TT_BLOCK_HEADER_SIZE + last->header.size);
        status = tt_log_read_names(source, err);
        if (status == TT_OK && !find_eldest(&source->base, &streams))
            status = tt_no_memory(err);
    }
    tt_map_free(&streams);
    return status;
}
