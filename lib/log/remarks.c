/* What a recording said of events that it could not even count. Every command repeats it. */
#include "log/source.h"

static bool has(const tt_source *source, const char *key, const char *value)
{
    return tt_str_equal(tt_source_meta(source, tt_cstr(key)), tt_cstr(value));
}

void tt_log_remark(const tt_source *source)
{
    static const char *const keys[] = {"notice.outlived",    "notice.unreached", "notice.release",
                                       "notice.torch",       "notice.names",     "notice.places",
                                       "notice.cuda-memory", "notice.cuda",      "notice.rocm"};
    tt_notes *notes = &source->trace->notes;
    for (size_t i = 0; i < TT_COUNT(keys); i++) {
        tt_str text = tt_source_meta(source, tt_cstr(keys[i]));
        if (text.len)
            tt_note(notes, TT_NOTE_REMARK, "when it was recorded: %.*s", (int)TT_MIN(text.len, 400), text.at);
    }
    if (has(source, TT_CUDA_RECORDS_KEY, TT_CUDA_RECORDS_PENDING))
        tt_note(notes, TT_NOTE_REMARK,
                "the last GPU work may be missing, and is not counted as lost: CUPTI still had it when the process was "
                "killed or the log was read");
    if (has(source, TT_CUDA_LEVEL_KEY, "light"))
        tt_note(notes, TT_NOTE_REMARK,
                "it was recorded with --cuda light, so waits for the GPU, calls of cudaMalloc and the kernels inside "
                "graphs are not seen");
}
