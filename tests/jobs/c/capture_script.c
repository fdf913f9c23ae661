/* Makes the calls that its standard input lists, so that a test can keep its own model of them. A line is a command, a
 * word ("-" for none) and up to five numbers. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/wait.h>

#include <tracetool/adapter.h>

#include "scenario.h"

enum { SLOTS = 1 << 16 };

static tt_span spans[SLOTS];
static uint64_t ticks[SLOTS];
static FILE *input;
static void *second_copy;

static bool is(const char *command, const char *name)
{
    return strcmp(command, name) == 0;
}

static tt_name allocator(const char *name)
{
    tt_name_opts cached = {
        .name = name, .device = "cuda:0", .attributes = &(tt_attribute){"stream", NULL, "0"}, .attribute_count = 1};
    return is(name, "cached") ? tt_define(&cached) : tt_define_allocator(name, "cpu");
}

static bool run_mark(const char *command, const char *word, const long *n)
{
    tt_iter_opts opts = {.size = sizeof opts, .auxiliary = is(word, "auxiliary")};
    if (is(command, "start"))
        tt_iter_start(n[0], &opts);
    else if (is(command, "end"))
        tt_iter_end(n[0], &opts);
    else if (is(command, "cancel"))
        tt_iter_cancel(n[0]);
    else if (is(command, "mark"))
        mark(word);
    else if (is(command, "count"))
        count_to(word, n[0]);
    else if (is(command, "kind"))
        tt_step_kind(tt_define_step_kind(word));
    else if (is(command, "amount")) /* A fraction, if it has a second number. */
        tt_step_amount(tt_define_step_amount(word), (double)n[0] / (double)(n[1] ? n[1] : 1));
    else if (is(command, "open"))
        spans[n[0]] = tt_op_begin(tt_define_op(word, word));
    else if (is(command, "request"))
        spans[n[0]] = tt_request_begin(tt_define_name(word));
    else if (is(command, "close"))
        tt_span_end(spans[n[0]]);
    else
        return false;
    return true;
}

static bool run_memory(const char *command, const char *word, const long *n)
{
    if (is(command, "alloc"))
        tt_mem_alloc(allocator(word), (uint64_t)n[0], (uint64_t)n[1]);
    else if (is(command, "free"))
        tt_mem_free(allocator(word), (uint64_t)n[0]);
    else if (is(command, "map"))
        tt_emit_segment_alloc(allocator(word), (uint64_t)n[0], (uint64_t)n[1]);
    else if (is(command, "unmap"))
        tt_emit_segment_free(allocator(word), (uint64_t)n[0], (uint64_t)n[1]);
    else if (is(command, "weight"))
        tt_emit_weight(allocator(word), (uint64_t)n[0], (uint64_t)n[1]);
    else if (is(command, "fail"))
        tt_mem_failed(allocator(word), (uint64_t)n[0], NULL, 0);
    else if (is(command, "reusable"))
        tt_emit_mem_reusable(allocator(word), (uint64_t)n[0]);
    else
        return false;
    return true;
}

/* Its inputs have the ids 1 to `inputs`, its outputs go on from 101, and each is at 4096 times its id. */
static void call_with_tensors(const char *name, long inputs, long outputs)
{
    tt_tensor tensors[200];
    for (uint64_t i = 0; i < 200; i++)
        tensors[i] = (tt_tensor){4096 * (i + 1), i + 1, tt_define_name("tensor")};
    tt_span span = tt_emit_op_call(tt_define_op(name, name), (tt_sequence){7, 9}, tensors, (size_t)inputs);
    tt_emit_op_return(span, tensors + 100, (size_t)outputs);
}

/* A product of n x k and k x m matrices, which brings its own shapes. */
static void multiply(long n, long k, long m)
{
    const tt_attribute of_op[] = {{"Input type", NULL, "[\"float\",\"float\"]"}, {"Input Dims", NULL, "null"}};
    const tt_attribute of_output = {"dims", NULL, "null"};
    tt_name op = tt_define(&(tt_name_opts){.name = "aten::mm", .attributes = of_op, .attribute_count = 2});
    tt_tensor output = {4096, 1, tt_define(&(tt_name_opts){.attributes = &of_output, .attribute_count = 1})};
    char text[128];
    tt_variant variant = {text, (size_t)snprintf(text, sizeof text, "[[%ld,%ld],[%ld,%ld]]", n, k, k, m)};
    tt_span span = tt_emit_varying_op_call(op, variant, (tt_sequence){-1, 0}, NULL, 0);
    variant.len = (size_t)snprintf(text, sizeof text, "[%ld,%ld]", n, m);
    tt_emit_varying_op_return(span, &output, &variant, 1);
}

/* Counters that do not compress, to fill a log quickly: eight bytes each. */
static void make_noise(long count)
{
    static uint64_t state = 1;
    tt_name name = tt_define_name("noise");
    while (count--) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        tt_counter(name, (int64_t)(state ^ state >> 29));
    }
}

static bool run_adapter(const char *command, const char *word, const long *n)
{
    tt_name_opts name = {.name = word, .device = n[0] == TT_SPAN_CALL ? NULL : "cuda:0"};
    if (is(command, "now"))
        ticks[n[0]] = tt_now();
    else if (is(command, "past")) /* Its kind, two slots of ticks, its correlation and its stream. */
        tt_emit_past_span(&(tt_past_span){(tt_span_kind)n[0], tt_define(&name), (uint32_t)(n[4] ? n[4] : getpid()),
                                          ticks[n[1]], ticks[n[2]], (uint64_t)n[3]});
    else if (is(command, "tensors"))
        call_with_tensors(word, n[0], n[1]);
    else if (is(command, "multiply"))
        multiply(n[0], n[1], n[2]);
    else if (is(command, "noise"))
        make_noise(n[0]);
    else if (is(command, "sample"))
        tt_emit_sample(tt_define_name(word), (uint32_t)n[0], (uint64_t)n[1]);
    else if (is(command, "lost"))
        tt_emit_lost((uint64_t)n[0]);
    else if (is(command, "name"))
        tt_set_process_name(word);
    else if (is(command, "notice"))
        tt_notice("test", word);
    else
        return false;
    return true;
}

static void allocate_in_second_copy(const char *name, const long *n)
{
    __typeof__(tt_define_allocator) *define = dlsym(second_copy, "tt_define_allocator");
    __typeof__(tt_emit_mem_alloc) *alloc = dlsym(second_copy, "tt_emit_mem_alloc");
    CHECK(define && alloc && alloc != tt_emit_mem_alloc);
    alloc(define(name, "cpu"), (uint64_t)n[0], (uint64_t)n[1]);
}

/* The child takes its commands from `path`. Between it and this process are others that record nothing. */
static void fork_helper(const char *path, long generations)
{
    int status;
    pid_t child = fork();
    CHECK(child >= 0);
    if (child)
        return;
    for (; generations > 1; generations--)
        if (fork())
            _exit(wait(&status) < 0 || status);
    CHECK((input = fopen(path, "r")));
}

static void flush_patiently(void)
{
    int error = tt_capture_flush();
    while (error == ETIMEDOUT)
        error = tt_capture_flush();
    CHECK(error == 0);
}

static bool run_control(const char *command, const char *word, const long *n)
{
    int status;
    if (is(command, "pause"))
        tt_capture_pause();
    else if (is(command, "resume"))
        tt_capture_resume();
    else if (is(command, "recording"))
        CHECK(tt_recording() == n[0]);
    else if (is(command, "flush") && is(word, "patiently"))
        flush_patiently();
    else if (is(command, "flush"))
        CHECK((tt_capture_flush() != 0) == is(word, "in-vain"));
    else if (is(command, "session"))
        tt_set_session(tt_define_session(word));
    else if (is(command, "note"))
        CHECK(tt_set_metadata(word, "noted") == 0);
    else if (is(command, "answer"))
        printf("%d %d\n", getpid(), tt_capturing());
    else if (is(command, "load"))
        CHECK((second_copy = dlopen(word, RTLD_NOW)));
    else if (is(command, "alloc2"))
        allocate_in_second_copy(word, n);
    else if (is(command, "fork"))
        fork_helper(word, n[0]);
    else if (is(command, "wait"))
        CHECK(wait(&status) > 0 && status == 0);
    else if (is(command, "exec"))
        CHECK(execl("/proc/self/exe", "capture_script", word, NULL) == 0);
    else if (is(command, "_exit"))
        _exit((int)n[0]);
    else
        return false;
    return true;
}

int main(int argc, char **argv)
{
    CHECK((input = argc > 1 ? fopen(argv[1], "r") : stdin));
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[4096]; fgets(line, sizeof line, input);) {
        char *rest, *command = strtok_r(line, " \n", &rest), *word = strtok_r(NULL, " \n", &rest);
        long n[5];
        for (size_t i = 0; i < 5; i++)
            n[i] = strtol(rest, &rest, 10);
        word = word ? word : "-";
        CHECK(run_mark(command, word, n) || run_memory(command, word, n) || run_adapter(command, word, n) ||
              run_control(command, word, n));
    }
    return 0;
}
