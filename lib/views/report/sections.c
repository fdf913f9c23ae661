#include "views/report/sections.h"

#include <tracetool/gpu.h>
#include <tracetool/memory.h>
#include <tracetool/tips.h>

#include "core/trace.h"

static tt_status tips(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    (void)variant;
    return tt_tips(trace, select, out, err);
}

static tt_status overview(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    (void)variant;
    return tt_overview(trace, select, out, err);
}

tt_status tt_make_outliers(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    (void)variant;
    return tt_outliers(trace, select, out, err);
}

static tt_status summary(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    return tt_summary(trace, select, &(tt_summary_opts){sizeof(tt_summary_opts), .by = (tt_grouping)variant}, out, err);
}

static tt_status gpu(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    return tt_gpu(trace, select, &(tt_gpu_opts){sizeof(tt_gpu_opts), .table = (tt_gpu_table)variant}, out, err);
}

static tt_status memory(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    if (variant == TT_MEMORY_OOM && !tt_trace_has(trace, TT_EV_REQUEST_FAILED)) /* It saves a pass. */
        return tt_fail(err, TT_NOT_RECORDED, "the trace has no failed requests");
    tt_memory_opts opts = {sizeof opts, (tt_memory_table)variant, .for_people = true};
    return tt_memory(trace, select, &opts, out, err);
}

static tt_status lines(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err)
{
    (void)variant;
    return tt_lines(trace, select, &(tt_lines_opts){sizeof(tt_lines_opts), .as_listing = true}, out, err);
}

const tt_page_part tt_page_parts[] = {
    {"Findings", "Tips", "tips", tips, .coverage = TT_TIMED_STEPS},

    {"Steps", "The run", "report --format table", overview, .coverage = TT_OWN_STEPS},
    {NULL, "Slow steps", "outliers", tt_make_outliers, .is_rare = true,
     .finding = "Step {step} took {duration_ns} where {median_ns} is usual, with {excess_ns} more in {name}."},
    {NULL, "Step time", "plot steps", .variant = TT_PLOT_STEPS},

    {"Ops", "By type", "summary", summary, TT_BY_CLASS, TT_TIMED_STEPS,
     "name,percent,gpu_ns,self_ns,total_ns,per_call_ns,calls,impl,gflops_per_s",
     .finding = "The largest share of the time, {percent}, goes to {name}."},
    {NULL, "By module", "summary --by module", summary, TT_BY_MODULE, TT_TIMED_STEPS,
     .columns = "name,percent,gpu_ns,total_gpu_ns,self_ns,total_ns,per_call_ns,calls,gflops_per_s"},
    {NULL, "Between ops", "summary --by gap", summary, TT_BY_GAP, TT_TIMED_STEPS,
     .columns = "name,percent,self_ns,per_call_ns,calls,max_ns"},
    {NULL, "One step", "plot ops", .variant = TT_PLOT_OPS},
    {NULL, "Op lengths", "plot cdf", .variant = TT_PLOT_CDF, .coverage = TT_SOME_STEPS},
    {NULL, "Flame graph", "plot flame", .variant = TT_PLOT_FLAME, .coverage = TT_SOME_STEPS},

    {"GPU", "Devices", "gpu", gpu, TT_GPU_TIME,
     .columns = "sess,device,span_ns,idle_ns,compute_ns,memory_ns,comm_ns,exposed_comm_ns,overlap_percent",
     .finding = "{device} of {sess} is idle for {idle_ns} of {span_ns}."},
    {NULL, "Kernels", "gpu --kernels", gpu, TT_GPU_KERNELS,
     .columns = "name,kind,percent,total_ns,calls,per_call_ns,max_ns"},

    {"Memory", "Failed requests", "memory --oom", memory, TT_MEMORY_OOM, .is_rare = true,
     .finding = "A request for {request} on {device} failed."},
    {NULL, "Memory over time", "plot memory", .variant = TT_PLOT_MEMORY},
    {NULL, "Live at the peak", "memory --peak", memory, TT_MEMORY_PEAK, .findings_in_notes = " peaks at "},
    {NULL, "Leaks", "memory --leaks", memory, TT_MEMORY_LEAKS, .is_rare = true,
     .finding = "Memory grows by {bytes_per_step} every step at {file}, line {line}."},
    {NULL, "Memory map", "plot memmap", .variant = TT_PLOT_MEMMAP},

    {"Source", "Lines", "lines", lines, .is_listing = true},
    {0},
};
