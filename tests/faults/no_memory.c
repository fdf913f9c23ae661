/* no_memory STRIDE SKIP WORDS: runs a command line, whose words tabs separate, failing each allocation in turn until a
 * run needs no more: first that one alone, then all from it on. Every run must give the whole answer, or say that
 * memory ran out and leave no other. The answer goes to the file `answer`. It tries every STRIDE-th allocation after
 * the first SKIP, and prints how many allocations the command makes and how many runs there were. */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>
#include <unwind.h>

#include "command.h"

/* Defining them here replaces them in every library too. */
#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *old, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);

static bool armed, lasting;
static long failing = -1;
static atomic_long made;
static void *stack[12]; /* Of the first that failed. */
static int depth;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *unused)
{
    (void)unused;
    stack[depth++] = (void *)_Unwind_GetIP(frame); // NOLINT(performance-no-int-to-ptr)
    return depth < (int)TT_COUNT(stack) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* A sanitizer allocates before it can check anything. */
__attribute__((no_sanitize_address)) static bool refuses(void)
{
    if (!armed)
        return false;
    long number = made++;
    if (failing < 0 || number < failing || (number > failing && !lasting))
        return false;
    if (number == failing) {
        depth = 0;
        _Unwind_Backtrace(note_frame, NULL); /* Unlike backtrace(), it loads no library. */
    }
    errno = ENOMEM;
    return true;
}

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *malloc(size_t size)
{
    return refuses() ? NULL : REAL(malloc)(size);
}

EXPORTED void *calloc(size_t count, size_t size) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    return refuses() ? NULL : REAL(calloc)(count, size);
}

EXPORTED void *realloc(void *old, size_t size) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    return refuses() ? NULL : REAL(realloc)(old, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return refuses() ? NULL : REAL(memalign)(alignment, size);
}

static int run_armed(int argc, char **argv)
{
    made = 0;
    armed = true;
    int status = command_main(argc, argv);
    armed = false;
    return status;
}

/* Removes the file. False if there is none. */
static bool take_answer(tt_buf *answer)
{
    int fd = open("answer", O_RDONLY);
    answer->len = 0;
    if (fd < 0)
        return false;
    char piece[4096];
    for (ssize_t got; (got = read(fd, piece, sizeof piece)) > 0;)
        tt_buf_add(answer, piece, (size_t)got);
    close(fd);
    unlink("answer");
    return true;
}

static int free_descriptor(void)
{
    int fd = dup(STDOUT_FILENO);
    close(fd);
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long stride = strtol(argv[1], NULL, 10), skip = strtol(argv[2], NULL, 10), runs = 0, wrong = 0;
    static tt_buf expected, answer;
    int status = run_command(run_armed, argv[3]).status;
    bool answers = take_answer(&expected);
    run_command(run_armed, argv[3]); /* The libraries have set themselves up by now. */
    take_answer(&answer);
    long needed = made;
    int first_free = free_descriptor();
    for (int pass = 0; pass < 2; pass++, lasting = true)
        for (failing = skip; failing < needed; failing += stride, runs++) {
            outcome got = run_command(run_armed, argv[3]);
            bool has_file = take_answer(&answer);
            bool is_same = has_file == answers && tt_str_equal(tt_buf_view(&answer), tt_buf_view(&expected));
            bool is_whole = got.status == status && is_same;
            bool has_refused = got.status == 1 && (is_same || !has_file) &&
                               (strstr(got.said.at, "out of memory") || strstr(got.said.at, strerror(ENOMEM)));
            if ((is_whole || has_refused) && free_descriptor() == first_free)
                continue;
            wrong++;
            printf("allocation %ld%s: status %d, %s: %s\n", failing, lasting ? " and all after it" : "", got.status,
                   is_whole || has_refused ? "a descriptor is left open"
                   : has_file              ? "another answer"
                                           : "no answer",
                   got.said.at);
            fflush(stdout);
            backtrace_symbols_fd(stack, depth, STDOUT_FILENO);
            first_free = free_descriptor();
        }
    printf("%ld %ld\n", needed, runs);
    return wrong != 0;
}
