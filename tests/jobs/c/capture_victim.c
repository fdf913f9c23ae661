/* Records until it is killed. */
#include <fcntl.h>
#include <sys/mman.h>

#include "scenario.h"

/* What it had done when it died, in the file `progress`. */
typedef struct {
    volatile int64_t recorded, flushed;
} progress;

/* Argument: counts between flushes. Each step has one count, so that a gap or a swap shows. */
static void counts(void)
{
    int fd = open("progress", O_RDWR);
    progress *done = mmap(NULL, sizeof *done, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(done != MAP_FAILED);
    tt_name counter = tt_define_name("count"), op = tt_define_op("op", "Op");
    printf("%d\n", getpid());
    for (int64_t step = 0;; step++) {
        tt_iter_start(step, NULL);
        tt_span span = tt_op_begin(op);
        tt_counter(counter, step);
        done->recorded = step + 1;
        tt_span_end(span);
        tt_iter_end(step, NULL);
        if (step % argument[0] == 0 && tt_capture_flush() == 0)
            done->flushed = step + 1;
    }
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(counts), {0}};
    return run_scenario(argc, argv, all);
}
