/* Programs with a known heap, which know nothing of tracetool. usage: cases NAME [ARGUMENTS]
 *
 * The tests find a line by the label in its comment. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART static __attribute__((noinline))
#define CHECK(fact) ((fact) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #fact), exit(1)))

static char **arguments;
static volatile size_t too_much = SIZE_MAX / 4, odd = 3;
static volatile int sink;
static void *volatile kept;

/* What follows a call keeps it from becoming a jump, which would leave no frame. */
static inline __attribute__((always_inline)) void drop(void *block)
{
    CHECK(block);
    free(block);
}

static void functions(void)
{
    void *block;
    errno = EDOM;
    drop(malloc(101));                                         /* @malloc */
    drop(calloc(2, 51));                                       /* @calloc */
    drop(realloc(NULL, 103));                                  /* @realloc */
    drop(reallocarray(NULL, 4, 26));                           /* @reallocarray */
    drop(posix_memalign(&block, 64, 105) == 0 ? block : NULL); /* @posix_memalign */
    drop(aligned_alloc(64, 128));                              /* @aligned_alloc */
    drop(memalign(64, 107));                                   /* @memalign */
    drop(valloc(108));                                         /* @valloc */
    drop(pvalloc(109));                                        /* @pvalloc */
    drop(strdup("ten bytes"));                                 /* @strdup */
    drop(malloc(0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) @empty */
    free(NULL);
    CHECK(errno == EDOM && !dlerror());
    void (*sized)(void *, size_t), (*aligned)(void *, size_t, size_t);
    *(void **)&sized = dlsym(RTLD_DEFAULT, "free_sized");
    *(void **)&aligned = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    sized(malloc(110), 110);                  /* @free_sized */
    aligned(aligned_alloc(64, 192), 64, 192); /* @free_aligned_sized */
    kept = malloc(111);                       /* @leak */
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc, clang-analyzer-optin.portability.UnixAPI) */
static void resizing(void)
{
    kept = strdup("kept");           /* @first */
    kept = realloc(kept, 1 << 20);   /* @grown */
    kept = realloc(kept, 24);        /* @shrunk */
    CHECK(!realloc(kept, too_much)); /* @refused */
    CHECK(errno == ENOMEM && strcmp(kept, "kept") == 0);
    printf("%zu\n", malloc_usable_size(kept));
    CHECK(!reallocarray(kept, too_much, 8) && errno == ENOMEM); /* @overflowed */
    CHECK(!realloc(kept, 0));
}

static void failures(void)
{
    void *block;
    CHECK(!malloc(too_much) && errno == ENOMEM);           /* @no_malloc */
    CHECK(!calloc(too_much, 8));                           /* @no_calloc */
    CHECK(posix_memalign(&block, 64, too_much) == ENOMEM); /* @no_memalign */
    CHECK(posix_memalign(&block, odd, 8) == EINVAL);
}
/* NOLINTEND(clang-analyzer-unix.Malloc, clang-analyzer-optin.portability.UnixAPI) */

static inline __attribute__((always_inline)) void inlined(void)
{
    drop(malloc(201)); /* @inlined */
}

APART int compare(const void *a, const void *b)
{
    inlined(); /* @compare */
    return *(const int *)a - *(const int *)b;
}

APART void large_frame(void)
{
    int numbers[50000];
    numbers[0] = numbers[1] = sink;
    qsort(numbers, 2, sizeof *numbers, compare); /* @large_frame */
    sink = numbers[0];
}

APART void variable_frame(void)
{
    kept = alloca(odd * 100);
    large_frame(); /* @variable_frame */
    kept = NULL;
}

APART void realigned_frame(void)
{
    alignas(256) char aligned[256];
    kept = aligned;
    kept = alloca(odd * 100);
    variable_frame(); /* @realigned_frame */
    kept = NULL;
}

APART void frames(void)
{
    kept = alloca(odd);
    realigned_frame(); /* @frames */
    kept = NULL;
}

APART void in_coroutine(void)
{
    drop(malloc(202)); /* @coroutine */
}

APART void in_handler(int number)
{
    (void)number;
    drop(malloc(203)); /* NOLINT(bugprone-signal-handler) @handler */
}

static void other_stacks(void)
{
    static char stack[1 << 16];
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, in_coroutine, 0);
    CHECK(swapcontext(&here, &there) == 0 && sigaltstack(&there.uc_stack, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

/* Each path is another stack. */
APART void branch(unsigned path, unsigned levels)
{
    if (!levels) {
        drop(malloc(204)); /* @leaf */
    } else if (path & 1) {
        branch(path >> 1, levels - 1);
        sink++;
    } else {
        branch(path >> 1, levels - 1);
        sink--;
    }
}

static void many_stacks(void)
{
    for (unsigned path = 0; path < 1u << atoi(arguments[0]); path++)
        branch(path, (unsigned)atoi(arguments[1]));
    drop(malloc(4096)); /* @large */
    for (int i = 0; i < 100; i++)
        drop(malloc(128)); /* @frequent */
}

static _Atomic(void *) passed;
static pthread_key_t key;

static void *work(void *unused)
{
    pthread_setspecific(key, malloc(301)); /* @specific */
    for (int i = 0; i < 500; i++) {
        void *block = malloc(302);    /* @worker */
        block = realloc(block, 3030); /* NOLINT(bugprone-suspicious-realloc-usage) @regrown */
        free(atomic_exchange(&passed, block));
    }
    return unused;
}

static void threads(void)
{
    pthread_key_create(&key, free);
    for (int round = 0; round < 3; round++) {
        pthread_t workers[4];
        for (int i = 0; i < 4; i++)
            CHECK(pthread_create(&workers[i], NULL, work, NULL) == 0);
        for (int i = 0; i < 4; i++)
            pthread_join(workers[i], NULL);
    }
    free(passed);
}

static void *leave_litter(void *unused)
{
    kept = strerror(-1); /* libc frees this text after the thread's last destructor. */
    return unused;
}

/* Prints the peak of its memory, in KiB. */
static void passing_threads(void)
{
    for (int i = 0; i < 200; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, leave_litter, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
    char status[4096] = "";
    CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
    printf("%d\n", atoi(strstr(status, "VmHWM:") + strlen("VmHWM:")));
}

static void await(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static atomic_bool stop;

static void *keep_loading(void *unused)
{
    while (!stop) {
        void *library = dlopen(arguments[0], RTLD_NOW);
        CHECK(library);
        dlclose(library);
    }
    return unused;
}

APART void in_both(void)
{
    drop(malloc(401)); /* @both */
}

static void forks(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_loading, NULL) == 0);
    for (int i = 0; i < 5; i++) {
        in_both();
        pid_t child = fork();
        if (!child) {
            in_both();
            drop(strdup("only in a child")); /* @child */
            _exit(0);
        }
        await(child);
    }
    stop = true;
    pthread_join(thread, NULL);
}

static void executes(void)
{
    drop(malloc(402)); /* @before_exec */
    execl("/proc/self/exe", "cases", "frames", NULL);
    CHECK(0);
}

/* Prints where each library's function was. */
static void plugins(void)
{
    for (char **path = arguments; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        int home = open(".", O_RDONLY);
        CHECK(library && chdir("/") == 0);
        void (*run)(void);
        *(void **)&run = dlsym(library, "run");
        run(); /* @host */
        printf("%p\n", *(void **)&run);
        CHECK(dlclose(library) == 0 && fchdir(home) == 0 && close(home) == 0);
    }
}

/* Prints the address of a call, as the file has it. */
APART void print_call(void)
{
    Dl_info where;
    dladdr(&arguments, &where);
    printf("%tx\n", (char *)__builtin_return_address(0) - 1 - (char *)where.dli_fbase);
}

static void address(void)
{
    print_call(); /* @address */
    sink++;
}

__attribute__((constructor)) static void before_main(void)
{
    drop(malloc(501)); /* @constructor */
}

__attribute__((destructor)) static void after_main(void)
{
    drop(malloc(502)); /* @destructor */
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"functions", functions},
        {"resizing", resizing},
        {"failures", failures},
        {"frames", frames},
        {"other_stacks", other_stacks},
        {"many_stacks", many_stacks},
        {"threads", threads},
        {"passing_threads", passing_threads},
        {"forks", forks},
        {"executes", executes},
        {"plugins", plugins},
        {"address", address},
    };
    arguments = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run(); /* @main */
            return 0;
        }
    return 2;
}
