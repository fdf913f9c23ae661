/* long_run STEPS OPS [scattered]: writes logs.bin, in which each op takes a block and gives it back. The step a third
 * of the way through sleeps for 30 ms, takes 64 MiB for an instant, and holds another 32 MiB until it has ended.
 * A scattered block's address has 40 random bits, so that the log has a least size however evenly the machine runs. */
#include <stdlib.h>
#include <unistd.h>

#include <tracetool/capture.h>

enum { MIB = 1 << 20 };

int main(int argc, char **argv)
{
    if (argc < 3 || (!tt_capturing() && tt_capture_start(NULL) != 0))
        return 1;
    long steps = strtol(argv[1], NULL, 10), ops = strtol(argv[2], NULL, 10);
    tt_name pool = tt_define_allocator("pool", "cpu"), work = tt_define_name("work");
    tt_mem_alloc(pool, MIB, MIB);
    uint64_t noise = 1;
    for (long step = 0; step < steps; step++) {
        tt_iter_start(step, NULL);
        for (long op = 0; op < ops; op++) {
            tt_span span = tt_op_begin(work);
            noise = noise * 6364136223846793005U + 1;
            uint64_t address = argc > 3 ? UINT64_C(1) << 40 | noise >> 24 : UINT64_C(2) * MIB;
            tt_mem_alloc(pool, address, (uint64_t)(1 + (step + op) % 8) * MIB);
            tt_mem_free(pool, address);
            tt_span_end(span);
        }
        if (step == steps / 3) {
            usleep(30000);
            tt_mem_alloc(pool, UINT64_C(16) * MIB, UINT64_C(32) * MIB);
            tt_mem_alloc(pool, UINT64_C(48) * MIB, UINT64_C(64) * MIB);
            tt_mem_free(pool, UINT64_C(48) * MIB);
        }
        tt_iter_end(step, NULL);
        if (step == steps / 3)
            tt_mem_free(pool, UINT64_C(16) * MIB);
    }
    return tt_capture_stop() != 0;
}
