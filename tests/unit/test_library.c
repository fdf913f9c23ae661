/* The toolkit as a program sees it, through the public header. */
#include "support.h"

#include <tracetool/export.h>
#include <tracetool/plot.h>

static const char two_ops[] = "[{\"ph\":\"X\",\"name\":\"outer\",\"pid\":1,\"tid\":1,\"ts\":10,\"dur\":5},"
                              " {\"ph\":\"X\",\"name\":\"inner\",\"pid\":1,\"tid\":1,\"ts\":11.5,\"dur\":1}]";

static int open_trace(void **state)
{
    memory_file file = memory_file_with(tt_cstr(two_ops));
    assert_ok(tt_trace_open((const char *[]){file.path}, 1, NULL, (tt_trace **)state, &err));
    close(file.fd);
    return 0;
}

static int close_trace(void **state)
{
    tt_trace_close(*state);
    return 0;
}

static size_t count_rows(tt_table *table)
{
    size_t total = 0;
    for (size_t rows = 1; rows; total += rows)
        assert_ok(tt_table_next(table, &rows, &err));
    tt_table_close(table);
    return total;
}

static void a_batch_is_in_arrow_layout(void **state)
{
    enum { STEP = 1, KERNEL = 4, CPU_START = 5 };
    tt_table *table;
    size_t rows;
    assert_ok(tt_pivot(*state, NULL, NULL, &table, &err));
    assert_ok(tt_table_next(table, &rows, &err));
    assert_int_equal(rows, 2);
    assert_string_equal(tt_table_column(table, CPU_START)->name, "cpu_start");
    assert_int_equal(tt_table_column(table, CPU_START)->type, TT_TYPE_TIME);
    assert_memory_equal(tt_table_array(table, CPU_START)->values, ((int64_t[]){10000, 11500}), 16);
    assert_memory_equal(tt_table_array(table, KERNEL)->offsets, ((int32_t[]){0, 5, 10}), 12);
    assert_memory_equal(tt_table_array(table, KERNEL)->values, "outerinner", 10);
    assert_int_equal(tt_table_array(table, KERNEL)->valid[0], 3);
    assert_int_equal(tt_table_array(table, STEP)->valid[0], 0);
    assert_int_equal(count_rows(table), 0);
}

static void a_column_is_found_by_its_name(void **state)
{
    tt_table *table;
    assert_ok(tt_pivot(*state, NULL, NULL, &table, &err));
    assert_int_equal(tt_table_find_column(table, "cpu_start"), 5);
    assert_null(tt_table_array(table, tt_table_find_column(table, "cpu")));
    tt_table_close(table);
}

static void several_tables_of_one_trace_can_be_open_at_once(void **state)
{
    tt_table *events, *pivot;
    assert_ok(tt_events(*state, NULL, &events, &err));
    assert_ok(tt_pivot(*state, NULL, NULL, &pivot, &err));
    assert_int_equal(count_rows(events), 4);
    assert_int_equal(count_rows(pivot), 2);
}

static void options_from_older_and_newer_headers_are_told_apart(void **state)
{
    tt_table *table;
    struct {
        tt_pivot_opts known;
        uint64_t later;
    } opts = {0};
    opts.known.top_level = true;
    assert_int_equal(tt_pivot(*state, NULL, &opts.known, &table, &err), TT_BAD_ARGUMENT);
    assert_null(table);

    opts.known.size = offsetof(tt_pivot_opts, top_level);
    assert_ok(tt_pivot(*state, NULL, &opts.known, &table, &err));
    assert_int_equal(count_rows(table), 2);

    opts.known.size = sizeof opts;
    assert_ok(tt_pivot(*state, NULL, &opts.known, &table, &err));
    assert_int_equal(count_rows(table), 1);

    opts.later = 1;
    assert_int_equal(tt_pivot(*state, NULL, &opts.known, &table, &err), TT_BAD_ARGUMENT);
}

static void what_a_trace_lacks_has_a_status_of_its_own(void **state)
{
    tt_table *table;
    assert_int_equal(tt_memmap(*state, NULL, NULL, &table, &err), TT_NOT_RECORDED);
    assert_null(table);
    assert_non_null(strstr(err.message, "profile_memory=True"));
}

static void no_output_takes_the_place_of_an_input(void **state)
{
    (void)state;
    char path[] = "/tmp/tracetool-input-XXXXXX", kept[sizeof two_ops] = "";
    int fd = mkstemp(path);
    require(fd >= 0 && write(fd, two_ops, strlen(two_ops)) == (ssize_t)strlen(two_ops));
    close(fd);
    tt_trace *trace;
    tt_table *table;
    assert_ok(tt_trace_open((const char *[]){path}, 1, NULL, &trace, &err));
    assert_ok(tt_events(trace, NULL, &table, &err));
    assert_int_equal(tt_table_save(table, path, NULL, &err), TT_BAD_ARGUMENT);
    assert_int_equal(tt_import(trace, NULL, NULL, path, &err), TT_BAD_ARGUMENT);
    assert_int_equal(tt_export(trace, NULL, NULL, path, &err), TT_BAD_ARGUMENT);
    assert_int_equal(tt_plot(trace, NULL, NULL, path, &err), TT_BAD_ARGUMENT);
    assert_int_equal(tt_report_page(trace, NULL, path, &err), TT_BAD_ARGUMENT);
    FILE *input = fopen(path, "r");
    require(input && fread(kept, 1, sizeof kept - 1, input) > 0);
    assert_string_equal(kept, two_ops);
    fclose(input);
    unlink(path);
    tt_table_close(table);
    tt_trace_close(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_in_arrow_layout),
        cmocka_unit_test(a_column_is_found_by_its_name),
        cmocka_unit_test(several_tables_of_one_trace_can_be_open_at_once),
        cmocka_unit_test(options_from_older_and_newer_headers_are_told_apart),
        cmocka_unit_test(no_output_takes_the_place_of_an_input),
        cmocka_unit_test(what_a_trace_lacks_has_a_status_of_its_own),
    };
    return cmocka_run_group_tests(tests, open_trace, close_trace);
}
