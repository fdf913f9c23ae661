/* The columns of a summary that a terminal gets. */
#include <stdio.h>

#include "views/catalog.h"

tt_status tt_narrow_summary(tt_table **table, tt_grouping by, tt_error *err)
{
    static const char *const chosen[] = {
        [TT_BY_CLASS] = "cum_percent,self_ns,total_ns,per_call_ns,calls,nodes,impl,gflops_per_s",
        [TT_BY_SIGNATURE] = "cum_percent,self_ns,total_ns,per_call_ns,calls,gflops_per_s,gb_per_s",
        [TT_BY_NODE] = "cum_percent,self_ns,per_call_ns,calls,gflops_per_s,inputs,outputs",
        [TT_BY_SCOPE] = "self_ns,total_ns,overhead_ns,per_call_ns,calls,p99_ns",
        [TT_BY_MODULE] = "self_ns,total_ns,per_call_ns,calls,gflops_per_s",
        [TT_BY_PHASE] = "cum_percent,self_ns,calls,gflops_per_s",
        [TT_BY_GAP] = "cum_percent,self_ns,per_call_ns,calls,max_ns",
        [TT_BY_MODULE_CLASS] = "cum_percent,self_ns,total_ns,per_call_ns,calls,gflops_per_s",
    };
    const char *device =
        by == TT_BY_SCOPE || by == TT_BY_MODULE || by == TT_BY_MODULE_CLASS ? "gpu_ns,total_gpu_ns," : "gpu_ns,";
    if (by == TT_BY_GAP || (*table)->columns[tt_table_find_column(*table, "gpu_ns")].hint == TT_HINT_REDUNDANT)
        device = "";
    bool has_sess = tt_table_find_column(*table, "sess") < (*table)->width;
    char columns[256];
    snprintf(columns, sizeof columns, "%sname,percent,%s%s", has_sess ? "sess," : "", device, chosen[by]);
    return tt_table_shape(table, &(tt_shape_opts){.size = sizeof(tt_shape_opts), .columns = columns}, err);
}
