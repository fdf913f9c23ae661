/* What the unit tests share: cmocka, seeded random numbers, and files in memory. */
#ifndef TT_TESTS_SUPPORT_H
#define TT_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/error.h"

static tt_error err __attribute__((unused));
static uint64_t seed;

#define assert_ok(call)                  \
    do {                                 \
        if ((call) != TT_OK) {           \
            fail_msg("%s", err.message); \
            abort();                     \
        }                                \
    } while (0)

/* An assertion that analysers know to end the test. */
#define require(condition)              \
    do {                                \
        if (!(condition)) {             \
            fail_msg("%s", #condition); \
            abort();                    \
        }                               \
    } while (0)

/* SplitMix64. */
static inline uint64_t random_bits(void)
{
    uint64_t z = seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static inline uint64_t random_below(uint64_t limit)
{
    return random_bits() % limit;
}

typedef struct {
    int fd;
    char path[32];
} memory_file;

static inline memory_file memory_file_with(tt_str bytes)
{
    memory_file file = {.fd = memfd_create("test", MFD_CLOEXEC)};
    require(file.fd >= 0 && write(file.fd, bytes.at, bytes.len) == (ssize_t)bytes.len);
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

#endif
