#include "views/catalog.h"

#include <tracetool/gpu.h>
#include <tracetool/memory.h>
#include <tracetool/ranks.h>
#include <tracetool/tips.h>
#include <tracetool/whatif.h>

/* `...` sets the options, from `kind`. */
#define OF_KIND(command, ...)                                                                                     \
    static tt_status command(tt_trace *trace, const tt_select *select, int kind, tt_table **out, tt_error *err)   \
    {                                                                                                             \
        (void)kind;                                                                                               \
        return tt_##command(trace, select, &(tt_##command##_opts){sizeof(tt_##command##_opts), __VA_ARGS__}, out, \
                            err);                                                                                 \
    }

OF_KIND(info, .time = TT_TIME_ISO)
OF_KIND(pivot, .durations = kind == 1, .context = kind == 1)
OF_KIND(memmap, .at = kind == 2 ? TT_MAP_FAILED : TT_MAP_ITER_END, .summary = kind == 1)
OF_KIND(summary, .by = (tt_grouping)kind)
OF_KIND(gpu, .table = (tt_gpu_table)kind)
OF_KIND(memory, .table = (tt_memory_table)kind)
OF_KIND(lines, .statistics = NULL)
OF_KIND(whatif, .capacity = 0)

const tt_sql_table tt_sql_tables[] = {
    {"info", NULL, info, 0},
    {"events", tt_events, NULL, 0},
    {"steps", tt_steps, NULL, 0},
    {"pivot", NULL, pivot, 0},
    {"pivot_durations", NULL, pivot, 1},
    {"failures", tt_failures, NULL, 0},
    {"iters", tt_iters, NULL, 0},
    {"memmap", NULL, memmap, 0},
    {"memmap_summary", NULL, memmap, 1},
    {"memmap_failed", NULL, memmap, 2},
    {"report", tt_overview, NULL, 0},
    {"summary", NULL, summary, TT_BY_CLASS},
    {"summary_by_signature", NULL, summary, TT_BY_SIGNATURE},
    {"summary_by_node", NULL, summary, TT_BY_NODE},
    {"summary_by_scope", NULL, summary, TT_BY_SCOPE},
    {"summary_by_module", NULL, summary, TT_BY_MODULE},
    {"summary_by_phase", NULL, summary, TT_BY_PHASE},
    {"summary_by_gap", NULL, summary, TT_BY_GAP},
    {"outliers", tt_outliers, NULL, 0},
    {"tips", tt_tips, NULL, 0},
    {"gpu", NULL, gpu, TT_GPU_TIME},
    {"gpu_kernels", NULL, gpu, TT_GPU_KERNELS},
    {"gpu_idle", NULL, gpu, TT_GPU_IDLE},
    {"gpu_launches", NULL, gpu, TT_GPU_LAUNCHES},
    {"gpu_queue", NULL, gpu, TT_GPU_QUEUE},
    {"gpu_copies", NULL, gpu, TT_GPU_COPIES},
    {"gpu_critical_path", NULL, gpu, TT_GPU_PATH},
    {"memory", NULL, memory, TT_MEMORY_TIMELINE},
    {"memory_stats", NULL, memory, TT_MEMORY_STATS},
    {"memory_by_step", NULL, memory, TT_MEMORY_BY_STEP},
    {"memory_peak", NULL, memory, TT_MEMORY_PEAK},
    {"memory_leaks", NULL, memory, TT_MEMORY_LEAKS},
    {"memory_oom", NULL, memory, TT_MEMORY_OOM},
    {"lines", NULL, lines, 0},
    {"whatif", NULL, whatif, 0},
    {"ranks", tt_ranks, NULL, 0},
    {"comms", tt_comms, NULL, 0},
    {0},
};
