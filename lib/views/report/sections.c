#include "views/report/sections.h"

const tt_report_part tt_report_parts[] = {
    {"Findings", "Tips", "tips", "tips", .text = {.place = 2}},

    {"Steps", "The run", "report --format table", "report", .text = {.place = 1}},
    {NULL, "Slow steps", "outliers", "outliers", .has_slow_steps = true, .is_rare = true,
     .text = {.place = 5, .rows = 5},
     .finding = "Step {step} took {duration_ns} where {median_ns} is usual, with {excess_ns} more in {name}."},
    {NULL, "Step time", "plot steps", .plot = TT_PLOT_STEPS},

    {"Ops", "By type", "summary", "summary", .text = {.place = 3, .title = "Ops", .rows = 10, .is_summary = true},
     .columns = "name,percent,gpu_ns,self_ns,total_ns,per_call_ns,calls,impl,gflops_per_s",
     .finding = "The largest share of the time, {percent}, goes to {name}."},
    {NULL, "By module", "summary --by module", "summary_by_module",
     .columns = "name,percent,gpu_ns,total_gpu_ns,self_ns,total_ns,per_call_ns,calls,gflops_per_s"},
    {NULL, "Between ops", "summary --by gap", "summary_by_gap", .text = {.place = 4, .rows = 5, .is_summary = true},
     .columns = "name,percent,self_ns,per_call_ns,calls,max_ns"},
    {NULL, "One step", "plot ops", .plot = TT_PLOT_OPS},
    {NULL, "Op lengths", "plot cdf", .plot = TT_PLOT_CDF, .is_sampled = true},
    {NULL, "Flame graph", "plot flame", .plot = TT_PLOT_FLAME, .is_sampled = true},

    {"GPU", "Devices", "gpu", "gpu",
     .columns = "sess,device,span_ns,idle_ns,compute_ns,memory_ns,comm_ns,exposed_comm_ns,overlap_percent",
     .finding = "{device} of {sess} is idle for {idle_ns} of {span_ns}."},
    {NULL, "Kernels", "gpu --kernels", "gpu_kernels", .columns = "name,kind,percent,total_ns,calls,per_call_ns,max_ns"},

    {"Memory", "Failed requests", "memory --oom", "memory_oom", .display.short_names = true, .is_rare = true,
     .needs = TT_KIND_BIT(TT_EV_REQUEST_FAILED), .finding = "A request for {request} on {device} failed."},
    {NULL, "Memory over time", "plot memory", .plot = TT_PLOT_MEMORY},
    {NULL, "Live at the peak", "memory --peak", "memory_peak", .display.short_names = true,
     .has_findings_in_notes = true},
    {NULL, "Leaks", "memory --leaks", "memory_leaks", .display.short_names = true, .is_rare = true,
     .finding = "Memory grows by {bytes_per_step} every step at {file}, line {line}."},
    {NULL, "Memory map", "plot memmap", .plot = TT_PLOT_MEMMAP},

    {"Source", "Lines", "lines", "lines", .display.as_listing = true},
};
