#include "read/foreign.h"

#include "util/text.h"

#define EXPORT_NSYS "'nsys export --type sqlite REPORT.nsys-rep'"
#define RECORD_NSYS "record with 'nsys profile --trace=cuda,nvtx PROGRAM', and read what " EXPORT_NSYS " writes"
#define RECORD_ROCM "record with 'rocprofv3 --sys-trace --output-format rocpd -- PROGRAM', and read its .db file"
#define ROCPROF_JSON "read the results.json that 'rocprof --hip-trace PROGRAM' writes beside it"
#define ASCEND_JSON "read the trace_view.json beside it, which torch_npu.profiler writes"

const char *tt_foreign_binary(tt_str head)
{
    const struct {
        size_t at;
        tt_str magic;
        const char *what;
    } known[] = {
        {0, TT_STR("PK\3\4"), "a zip archive; unpack it first, or save a workbook as CSV"},
        {257, TT_STR("ustar\0"), "a tar archive; unpack it with 'tar -xf', and give the folder"},
        {257, TT_STR("ustar  \0"), "a tar archive; unpack it with 'tar -xf', and give the folder"},
        {0, TT_STR("\3757zXZ"), "compressed with xz; unpack it first"},
        {0, TT_STR("PAR1"), "a Parquet file"},
        {0, TT_STR("\211TTL"), "a tracetool log whose line endings were changed; copy it again in binary mode"},
        {0, TT_STR("NVIDIA Tegra Profiler Report"),
         "a report of Nsight Systems; read what " EXPORT_NSYS " makes of it"},
    };
    for (size_t i = 0; i < TT_COUNT(known); i++)
        if (head.len > known[i].at &&
            tt_str_starts((tt_str){head.at + known[i].at, head.len - known[i].at}, known[i].magic))
            return known[i].what;
    return NULL;
}

const char *tt_foreign_text(tt_str head)
{
    enum { NEAR_THE_TOP = 4096 };
    /* Both words are in the header's line. */
    static const struct {
        const char *word, *other, *what;
    } known[] = {
        {"Duration (", "CorrI", "a table from 'nsys stats'; read what " EXPORT_NSYS " makes of its report"},
        {"Time (%)", "Total Time (", "a table from 'nsys stats'; read what " EXPORT_NSYS " makes of its report"},
        {"Time(%)", "Total Time (", "a table from 'nsys stats'; read what " EXPORT_NSYS " makes of its report"},
        {"Time(%)", "Calls", "a table from nvprof; " RECORD_NSYS},
        {"Grid X", "Registers Per Thread", "a table from nvprof; " RECORD_NSYS},
        {"Kernel Name", "Metric Name", "a table from Nsight Compute, which has no timeline; " RECORD_NSYS},
        {"KernelName", "gpu-id", "rocprof's list of kernels; " ROCPROF_JSON},
        {"Kernel_Name", "Dispatch_I", "a CSV file of rocprofv2 or rocprofv3; " RECORD_ROCM},
        {"Correlation_Id", "Start_Timestamp", "a CSV file of rocprofv3; " RECORD_ROCM},
        {"TotalDurationNs", "AverageNs", "a CSV file of rocprof's statistics; " RECORD_ROCM},
        {"Accelerator Core", "Duration(us)", "Ascend's list of kernels; " ASCEND_JSON},
    };
    const char *end = head.at + TT_MIN(head.len, NEAR_THE_TOP);
    for (const char *at = head.at; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        tt_str line = tt_str_between(at, newline ? newline : end);
        for (size_t i = 0; i < TT_COUNT(known); i++)
            if (tt_str_has(line, known[i].word) && tt_str_has(line, known[i].other))
                return known[i].what;
        at += line.len + (newline != NULL);
    }
    return NULL;
}

const char *tt_foreign_database(size_t index, const char **table)
{
    static const char *const known[][2] = {
        {"StringTable", "a profile of nvprof or the Visual Profiler; " RECORD_NSYS},
        {"rocpd_op", "a trace of AMD's RPD tracer; " RECORD_ROCM},
        {"OPS", "rocprof's working database; " ROCPROF_JSON},
        {"KERN", "rocprof's working database; " ROCPROF_JSON},
        {"CANN_API", "a database of Ascend's profiler; export with export_type='text', and read trace_view.json"},
    };
    if (index >= TT_COUNT(known))
        return NULL;
    *table = known[index][0];
    return known[index][1];
}

tt_status tt_refuse_foreign(const char *path, const char *what, tt_error *err)
{
    return tt_fail_in(err, TT_NOT_A_TRACE, path,
                      "byte 0: not a tracetool log, nor a trace that tracetool reads: it is %s", what);
}
