/* no_memory STRIDE SKIP WORDS: runs a command line, whose words tabs separate, failing each allocation in turn until a
 * run needs no more: first that one alone, then all from it on. Every run must give the whole answer, or say that
 * memory ran out and leave no other. The answer goes to the file `answer`. It tries every STRIDE-th allocation after
 * the first SKIP, and prints how many allocations the command makes and how many runs there were. */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "allocator.h"
#include "command.h"

static int run_armed(int argc, char **argv)
{
    allocations.made = 0;
    allocations.armed = true;
    int status = command_main(argc, argv);
    allocations.armed = false;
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
    long needed = allocations.made;
    int first_free = free_descriptor();
    for (int pass = 0; pass < 2; pass++, allocations.lasting = true)
        for (allocations.failing = skip; allocations.failing < needed; allocations.failing += stride, runs++) {
            outcome got = run_command(run_armed, argv[3]);
            bool has_file = take_answer(&answer);
            bool is_same = has_file == answers && tt_str_equal(tt_buf_view(&answer), tt_buf_view(&expected));
            bool is_whole = got.status == status && is_same;
            bool has_refused = got.status == 1 && (is_same || !has_file) &&
                               (strstr(got.said.at, "out of memory") || strstr(got.said.at, strerror(ENOMEM)));
            if ((is_whole || has_refused) && free_descriptor() == first_free)
                continue;
            wrong++;
            printf("allocation %ld%s: status %d, %s: %s\n", allocations.failing,
                   allocations.lasting ? " and all after it" : "", got.status,
                   is_whole || has_refused ? "a descriptor is left open"
                   : has_file              ? "another answer"
                                           : "no answer",
                   got.said.at);
            fflush(stdout);
            backtrace_symbols_fd(allocations.stack, allocations.depth, STDOUT_FILENO);
            first_free = free_descriptor();
        }
    printf("%ld %ld\n", needed, runs);
    return wrong != 0;
}
