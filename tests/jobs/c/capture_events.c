/* What each call of the capture API puts in the log. */
#include <time.h>

#include "scenario.h"

static tt_iter_opts with_map(tt_name graph, const tt_chunk *chunks, size_t count)
{
    return (tt_iter_opts){.size = sizeof(tt_iter_opts), .graph = graph, .chunks = chunks, .chunk_count = count};
}

static void phases(void)
{
    /* Defined in neither alphabetical order nor that of first use, and one is never used. */
    tt_phase queued = tt_define_phase("queued"), unused = tt_define_phase("unused");
    tt_phase running = tt_define_phase("running"), done = tt_define_phase("done");
    CHECK(tt_define_phase("unused").id == unused.id);
    tt_name conv = tt_define_op("conv1", "Conv2D"), relu = tt_define_op("a,\"b\"", "Relu");
    CHECK(tt_define_op("conv1", "Conv2D").id == conv.id && tt_define_op("conv1", "Relu").id != conv.id);
    tt_set_session(tt_define_session("job"));
    for (int step = 7; step <= 8; step++) {
        tt_iter_start(step, NULL);
        tt_op_phase(conv, queued);
        tt_op_phase(conv, running);
        tt_op_phase_in(conv, done, TT_OPEN_STEP, (uint32_t)step);
        tt_op_phase_in(relu, running, step + 100, 0);
        tt_op_phase_in(relu, done, step + 100, 1);
        tt_iter_end(step, NULL);
    }
}

static void maps(void)
{
    tt_name gpu = tt_define_allocator("gpu_bfc", "cuda:0"), host = tt_define_allocator("host", "cpu");
    const tt_chunk chunks[] = {{4096, 100, gpu, true}, {4196, 900, gpu, false}, {UINT64_MAX - 63, 64, host, true}};
    tt_iter_opts init = {.size = sizeof init, .graph = tt_define_graph("init", "cpu"), .auxiliary = true};
    tt_iter_start(0, &init);
    tt_iter_end(0, &init);
    tt_iter_opts iteration = with_map(tt_define_graph("train", "cuda:0"), chunks, 1);
    tt_iter_start(1, &iteration);
    tt_mem_failed(gpu, 2000, chunks, 2);
    tt_mem_failed(gpu, 3000, NULL, 0);
    iteration.chunk_count = 3;
    tt_iter_end(1, &iteration);
}

/* Arguments: steps, and chunks in the map at the end of each. */
static void large_maps(void)
{
    size_t count = (size_t)argument[1];
    tt_chunk *chunks = calloc(count, sizeof *chunks);
    CHECK(chunks);
    tt_name heap = tt_define_allocator("heap", "cpu");
    tt_iter_opts iteration = with_map((tt_name){0}, chunks, count);
    for (long step = 1; step <= argument[0]; step++) {
        for (size_t i = 0; i < count; i++)
            chunks[i] = (tt_chunk){1000 * i, (uint64_t)step, heap, i % 2 == 0};
        tt_iter_start(step, NULL);
        tt_iter_end(step, &iteration);
    }
    free(chunks);
    puts("recorded");
}

static void values(void)
{
    tt_name heap = tt_define_allocator("heap", "cpu");
    tt_set_thread_name("first name");
    tt_counter(tt_define_name("least"), INT64_MIN);
    tt_counter_real(tt_define_name("loss"), 0.1);
    tt_set_thread_name("second name");
    tt_mem_alloc(heap, UINT64_C(0x7f0000001000), UINT64_C(5) << 30);
    tt_mem_free(heap, UINT64_C(0x7f0000001000));
    tt_session usual = tt_set_session(tt_define_session("other"));
    mark("élan");
    tt_set_session(usual);
    mark("back");
    CHECK(tt_set_metadata("model", "draft") == 0 && tt_capture_flush() == 0 && tt_set_metadata("model", "final") == 0);
    CHECK(tt_set_metadata("tt.format", "salus") == EINVAL && tt_set_metadata("", "x") == EINVAL);
}

static void *end_span(void *span)
{
    tt_span_end(*(tt_span *)span);
    return NULL;
}

/* A mark before each end says which span it should close. */
static void spans(void)
{
    tt_span a = tt_scope_begin(tt_define_name("a")), b = tt_op_begin(tt_define_op("b", "B"));
    tt_span c = tt_scope_begin(tt_define_name("c"));
    mark("a");
    tt_span_end(a);
    mark("c");
    join(spawn(end_span, &c));
    CHECK(tt_capture_flush() == 0);
    mark("b");
    tt_span_end(b);
}

static void pauses(void)
{
    tt_name heap = tt_define_allocator("heap", "cpu");
    tt_capture_resume(); /* One too many does not cancel a later pause. */
    tt_span before = tt_scope_begin(tt_define_name("before"));
    tt_mem_alloc(heap, 64, 64);
    tt_capture_pause();
    tt_capture_pause();
    CHECK(tt_capturing() && !tt_recording());
    tt_span during = tt_scope_begin(tt_define_name("during"));
    tt_span_end(before);
    tt_mem_free(heap, 64);
    tt_capture_resume();
    mark("still paused");
    tt_capture_resume();
    tt_span_end(during);
    mark("resumed");
}

static void restarts(void)
{
    tt_name early = tt_define_name("early");
    tt_phase phase = tt_define_phase("done");
    CHECK(tt_set_metadata("model", "mlp") == 0);
    tt_span while_off = tt_scope_begin(early);
    tt_mark(early);
    CHECK(!tt_capturing() && tt_capture_flush() == 0 && tt_capture_stop() == 0);

    CHECK(tt_capture_start(NULL) == 0 && start_at("refused.bin") == EALREADY && tt_capture_error(NULL, 0) == 0);
    tt_span_end(while_off);
    tt_span in_first = tt_scope_begin(early);
    CHECK(tt_capture_stop() == 0);
    tt_mark(early);

    CHECK(start_at("second.bin") == 0);
    tt_span_end(in_first);
    tt_op_phase(tt_define_op("late", "Late"), phase);
    tt_span_end(tt_scope_begin(early));
}

static void undefined_ids(void)
{
    tt_phase done = tt_define_phase("done");
    tt_set_session((tt_session){UINT32_MAX - 1});
    tt_mark((tt_name){UINT32_MAX});
    tt_mark(tt_define_name(NULL));
    tt_op_phase(tt_define_op("op", NULL), (tt_phase){0});
    tt_op_phase(tt_define_op("op", NULL), (tt_phase){done.id + 1});
    tt_op_phase((tt_name){12345}, done);
}

static void options(void)
{
    struct {
        tt_capture_opts known;
        uint64_t future;
    } newer = {{.size = sizeof newer, .path = "newer.bin"}, 1};
    CHECK(tt_capture_start(&newer.known) == EINVAL && tt_capture_start(&(tt_capture_opts){.path = "x"}) == EINVAL);
    newer.future = 0;
    CHECK(tt_capture_start(&newer.known) == 0 && tt_capture_stop() == 0);
    /* From an older header, which ended before `when_full`. */
    tt_capture_opts older = {.size = offsetof(tt_capture_opts, when_full), .path = "older.bin", .when_full = 99};
    CHECK(tt_capture_start(&older) == 0 && tt_capture_stop() == 0);
    older.size = sizeof older;
    CHECK(tt_capture_start(&older) == EINVAL);

    char why[100], brief[7];
    errno = EDOM;
    CHECK(start_at("missing/logs.bin") == ENOENT && errno == EDOM && !tt_capturing());
    CHECK(tt_capture_error(why, sizeof why) == ENOENT && tt_capture_error(brief, sizeof brief) == ENOENT);
    printf("%s\n%s\n", why, brief);
}

static int64_t wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Each counter holds the time just before it, over many blocks, of which some are cut short and some fill. */
static void times(void)
{
    tt_name now = tt_define_name("now");
    for (int block = 0; block < 20; block++) {
        for (int i = 0; i < (block == 10 ? 70000 : 50); i++)
            tt_counter(now, wall_clock());
        usleep(2000);
        CHECK(tt_capture_flush() == 0);
    }
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(phases),
        SCENARIO(maps),
        SCENARIO(large_maps),
        SCENARIO(values),
        SCENARIO(spans),
        SCENARIO(pauses),
        SCENARIO(undefined_ids),
        SCENARIO(restarts),
        SCENARIO(options),
        SCENARIO(times),
        {0},
    };
    return run_scenario(argc, argv, all);
}
