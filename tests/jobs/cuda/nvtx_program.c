/* A program that uses NVTX and knows nothing of tracetool: nvtx_program SCENE. It prints the levels it is given. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int plugin_push(void);

#define EVENT(type, field, value)                                      \
    (&(nvtxEventAttributes_t){.version = NVTX_VERSION,                 \
                              .size = sizeof(nvtxEventAttributes_t),   \
                              .messageType = NVTX_MESSAGE_TYPE_##type, \
                              .message.field = (value)})

static void show(int level)
{
    printf("%d ", level);
}

static void variants(void)
{
    show(nvtxRangePushA("push a"));
    show(nvtxRangePushW(L"push w \u00e9\u4e16\U0001f600"));
    show(nvtxRangePushEx(EVENT(ASCII, ascii, "push ex")));
    nvtxMarkA("mark a");
    nvtxMarkW(L"mark w");
    nvtxMarkEx(EVENT(UNICODE, unicode, L"mark ex"));
    for (int i = 0; i < 4; i++)
        show(nvtxRangePop());
    nvtxRangeId_t a = nvtxRangeStartA("start a"), w = nvtxRangeStartW(L"start w");
    nvtxRangeId_t ex = nvtxRangeStartEx(EVENT(REGISTERED, registered, nvtxDomainRegisterStringA(NULL, "start ex")));
    nvtxRangeEnd(a);
    nvtxRangeEnd(ex);
    nvtxRangeEnd(w);
}

static void domains(void)
{
    nvtxDomainHandle_t net = nvtxDomainCreateA("net"), disk = nvtxDomainCreateW(L"disk");
    show(nvtxDomainRangePushEx(net, EVENT(ASCII, ascii, "wait")));
    show(nvtxDomainRangePushEx(disk, EVENT(ASCII, ascii, "wait")));
    show(plugin_push());
    show(nvtxDomainRangePop(net));
    show(nvtxDomainRangePop(net));
    show(nvtxDomainRangePop(NULL));
    nvtxDomainMarkEx(disk, EVENT(REGISTERED, registered, nvtxDomainRegisterStringW(disk, L"full")));
    nvtxDomainRangeEnd(net, nvtxDomainRangeStartEx(net, EVENT(ASCII, ascii, "send")));
    show(nvtxDomainRangePop(disk));
    nvtxDomainDestroy(disk);
}

static pthread_barrier_t barrier;
static uint32_t worker_id;

static void *worker(void *range)
{
    worker_id = (uint32_t)syscall(SYS_gettid);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    show(nvtxRangePushA("never popped"));
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

static void threads(void)
{
    pthread_t thread;
    nvtxNameOsThreadA((uint32_t)getpid(), "boss");
    nvtxRangeId_t range = nvtxRangeStartA("handed over");
    show(nvtxRangePushA("outer"));
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, worker, &range);
    pthread_barrier_wait(&barrier);
    nvtxNameOsThreadW(worker_id, L"loader");
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    show(nvtxRangePop());
}

static void *count_steps(void *unused)
{
    for (int i = 0; i < 3000; i++) {
        char text[32];
        snprintf(text, sizeof text, "step %d", i);
        nvtxRangePushA(text);
        nvtxRangePop();
    }
    return unused;
}

static void numbered(void)
{
    pthread_t thread;
    nvtxInitialize(NULL); /* NVTX's own start is not free of races. */
    pthread_create(&thread, NULL, count_steps, NULL);
    count_steps(NULL);
    pthread_join(thread, NULL);
    nvtxMarkA("layer 7");
}

static void unending_names(void)
{
    for (int i = 0; i < 20000; i++)
        nvtxMarkA((char[]){(char)('a' + i % 26), (char)('a' + i / 26 % 26), (char)('a' + i / 676 % 26),
                           (char)('a' + i / 17576), 0});
}

static void careless(void)
{
    char text[2002] = "x";
    for (int i = 1; i < 2001; i += 2)
        memcpy(text + i, "\u00e9", 3);
    nvtxMarkA(text);
    nvtxMarkW((wchar_t[]){0xd800, -1, 0});
    nvtxMarkA(NULL);
    nvtxMarkW(NULL);
    nvtxMarkEx(NULL);
    nvtxMarkEx(EVENT(REGISTERED, registered, NULL));
    nvtxRangeEnd(0);
    for (int i = 0; i < 300; i++) {
        snprintf(text, sizeof text, "domain %d", i);
        nvtxDomainMarkEx(nvtxDomainCreateA(text), EVENT(ASCII, ascii, "in a domain"));
    }
    for (int i = 0; i < 1499; i++)
        nvtxRangePushA("deep");
    show(nvtxRangePushA("deep"));
    for (int i = 0; i < 1499; i++)
        nvtxRangePop();
    show(nvtxRangePop());
}

static void forked(void)
{
    nvtxRangePushA("parent");
    if (fork() == 0) {
        nvtxRangePushA("child");
        int level = nvtxRangePop();
        exit(level != 1 || nvtxRangePop() != 0);
    }
    int status = -1;
    wait(&status);
    show(status);
    show(nvtxRangePop());
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"variants", variants},       {"domains", domains},   {"threads", threads}, {"numbered", numbered},
                  {"unending", unending_names}, {"careless", careless}, {"fork", forked}};
    for (size_t i = 0; argc == 2 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
