#include "support.h"

#include "base/intern.h"
#include "util/sorter.h"

static void a_map_agrees_with_an_array_under_churn(void **state)
{
    (void)state;
    enum { KEYS = 300, SPACES = 3 };
    static uint32_t expected[KEYS][SPACES];
    memset(expected, 0xff, sizeof expected);
    tt_map map = {0};
    for (uint32_t round = 0; round < 200000; round++) {
        size_t key = random_below(KEYS), space = random_below(SPACES);
        uint64_t address = (uint64_t)key << 21;
        assert_int_equal(tt_map_get(&map, address, (uint32_t)space), expected[key][space]);
        if (random_below(2)) {
            assert_true(tt_map_put(&map, address, (uint32_t)space, expected[key][space] = round));
        } else {
            assert_int_equal(tt_map_take(&map, address, (uint32_t)space), expected[key][space]);
            expected[key][space] = TT_NONE;
        }
    }
    assert_true(map.cap <= 16 * KEYS * SPACES); /* A small one is at most an eighth full. */
    tt_map_free(&map);
}

static void an_interner_numbers_strings_in_order_of_arrival(void **state)
{
    (void)state;
    static const char zeros[200];
    tt_interner in = {0};
    for (size_t pass = 0; pass < 2; pass++)
        for (uint32_t len = 0; len < sizeof zeros; len++)
            assert_int_equal(tt_intern(&in, (tt_str){zeros, len}), len);
    assert_int_equal(tt_intern_find(&in, TT_STR("absent")), TT_NONE);
    assert_string_equal(tt_intern_get(&in, tt_intern(&in, (tt_str){"wordy", 4})).at, "word");
    tt_interner_free(&in);
}

typedef struct {
    int64_t key;
    uint32_t tie, arrival, padding;
} item;

static int by_tie(const void *context, const void *a, const void *b)
{
    (void)context;
    return TT_ORDER(((const item *)a)->tie, ((const item *)b)->tie);
}

static int whole_order(const void *a, const void *b)
{
    const item *x = a, *y = b;
    return x->key != y->key   ? TT_ORDER(x->key, y->key)
           : x->tie != y->tie ? TT_ORDER(x->tie, y->tie)
                              : TT_ORDER(x->arrival, y->arrival);
}

typedef enum { RANDOM, FEW_KEYS, NEARLY_SORTED, REVERSED, SHAPES } shape;

static void check_sort(shape how, size_t count, size_t per_run, size_t memory)
{
    item *items = calloc(count + 1, sizeof *items);
    tt_sort_memory budget = {.limit = memory};
    tt_sorter *sorter = tt_sorter_new(&budget, by_tie, NULL);
    tt_run run = {0};
    require(items && sorter);
    for (uint32_t i = 0; i < count; i++) {
        const int64_t keys[SHAPES] = {(int64_t)random_bits(), (int64_t)random_below(3), (int64_t)(i + random_below(50)),
                                      -(int64_t)i};
        /* Now and then a record is larger than any read buffer. */
        items[i] =
            (item){keys[how], (uint32_t)random_below(3), i, (uint32_t)(i % 9973 == 5 ? 300000 : random_below(40))};
        tt_record *record = tt_run_add(&run, items[i].key, sizeof(item) + items[i].padding);
        require(record);
        memset(record + 1, (int)i, record->size);
        memcpy(record + 1, &items[i], sizeof(item));
        if ((i + 1) % per_run == 0 || i + 1 == count) {
            assert_true(tt_sorter_sort_run(sorter, &run));
            assert_ok(tt_sorter_add_run(sorter, &run, &err));
        }
    }
    qsort(items, count, sizeof *items, whole_order);
    for (size_t pass = 0; pass < 2; pass++) {
        tt_cursor *cursor;
        const tt_record *record;
        assert_ok(tt_sorter_read(sorter, &cursor, &err));
        for (size_t i = 0; i < count; i++) {
            assert_ok(tt_cursor_next(cursor, &record, &err));
            require(record);
            const item *got = tt_record_payload(record);
            assert_int_equal(got->arrival, items[i].arrival);
            if (got->padding)
                assert_int_equal(((const uint8_t *)(got + 1))[got->padding - 1], (uint8_t)got->arrival);
        }
        assert_ok(tt_cursor_next(cursor, &record, &err));
        assert_null(record);
        tt_cursor_close(cursor);
    }
    assert_true(budget.used <= memory + (32 << 10));
    tt_sorter_free(sorter);
    assert_int_equal(budget.used, 0);
    tt_run_free(&run);
    free(items);
}

static void a_sorter_is_stable_in_memory_and_on_disk(void **state)
{
    (void)state;
    for (shape how = 0; how < SHAPES; how++) {
        check_sort(how, 0, 1, 0);
        check_sort(how, 30000, 4000, 64 << 20);
        check_sort(how, 30000, 4000, 500 << 10);
    }
}

static void a_sorter_merges_more_runs_than_it_can_hold_open(void **state)
{
    (void)state;
    for (shape how = 0; how < SHAPES; how++)
        check_sort(how, 15000, 10, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array_under_churn),
        cmocka_unit_test(an_interner_numbers_strings_in_order_of_arrival),
        cmocka_unit_test(a_sorter_is_stable_in_memory_and_on_disk),
        cmocka_unit_test(a_sorter_merges_more_runs_than_it_can_hold_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
