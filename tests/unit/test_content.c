#include "support.h"

#include "model/content.h"

static uint32_t op_site(tt_names *names, const char *name, const char *phase)
{
    tt_attr attr = {tt_names_add_string(names, TT_STR("phase")), tt_names_add_string(names, tt_cstr(phase))};
    return tt_names_add_site(names, (tt_site){.name = tt_names_add_string(names, tt_cstr(name)), .attr_count = 1},
                             &attr);
}

static void the_parts_of_a_step_add_up_to_the_whole_wherever_it_is_cut(void **state)
{
    (void)state;
    tt_trace *trace;
    tt_content_reader reader;
    require(tt_trace_new(NULL, &trace, NULL) == TT_OK);
    tt_names *names = &trace->names;
    enum { FORWARD, BACKWARD, DETACH, UPDATE, KINDS };
    const uint32_t sites[KINDS] = {op_site(names, "aten::mm", "\"forward\""), op_site(names, "Mm", "\"backward\""),
                                   op_site(names, "aten::detach", "\"data\""),
                                   op_site(names, "aten::add_", "\"optimizer\"")};
    require(tt_site_records_init(trace, (tt_globs){0}) && tt_content_reader_init(&reader, trace));
    for (int trial = 0; trial < 2000; trial++) {
        tt_step_content whole = {0}, sum = {0}, part = {0};
        uint32_t passes = 0, detaches = 0;
        for (unsigned i = 0, pass = FORWARD, before = UPDATE; i < 12; i++) {
            unsigned kind = (unsigned)(random_bits() % KINDS);
            passes += kind == BACKWARD && pass == FORWARD;
            detaches += kind == DETACH && before == DETACH;
            pass = kind <= BACKWARD ? kind : pass;
            before = kind;
            tt_event op = {.kind = TT_EV_OP, .site = sites[kind]};
            tt_content_see_op(&reader, &whole, &op, false);
            tt_content_see_op(&reader, &part, &op, false);
            for (bool is_last = i == 11; is_last || random_bits() % 3 == 0; is_last = false) {
                tt_step_content_add(&sum, &part);
                part = (tt_step_content){0};
            }
        }
        assert_int_equal(whole.backward_passes, passes);
        assert_int_equal(whole.detaches, detaches);
        assert_memory_equal(&sum, &whole, sizeof sum);
    }
    tt_content_reader_free(&reader);
    tt_trace_close(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_parts_of_a_step_add_up_to_the_whole_wherever_it_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
