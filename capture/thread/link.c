#include "thread/link.h"
#include "thread/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/intern.h"

/* Most jobs need one part, so a later lack of descriptors costs them no name. Only what is used of it takes memory. */
enum { JOURNAL_PART_SIZE = 2 << 20 };

static struct {
    tt_wire_address address;
    tt_wire_board *_Atomic board;
    uint64_t sender;
    bool narrow;
    atomic_bool open;
    tt_wire_page *page; /* Stays mapped after closing: another thread may be about to call. */
    tt_wire_page private_page;
    tt_journal_part *part;
    size_t part_size;
    bool flush_has_timed_out;
} wire;

void tt_link_prepare(const tt_wire_address *address)
{
    wire.address = *address;
    struct shmid_ds about;
    if (address->board < 0 || shmctl(address->board, IPC_STAT, &about) != 0 || about.shm_segsz != sizeof(tt_wire_board))
        return;
    tt_wire_board *board = shmat(address->board, NULL, 0);
    if ((intptr_t)board == -1)
        return;
    if (board->secret == address->secret)
        wire.board = board;
    else
        shmdt(board);
}

tt_wire_page *tt_link_page(void)
{
    return wire.open ? wire.page : &wire.private_page;
}

tt_heartbeat *tt_link_heartbeat(void)
{
    tt_wire_board *board = wire.board;
    return board ? &board->heartbeat : &tt_link_page()->heartbeat;
}

void tt_link_lose(uint64_t events)
{
    tt_wire_board *board = wire.board;
    atomic_fetch_add(board && !wire.open ? &board->lost : &tt_link_page()->lost, events);
}

/* The socket's queue is short. A call needs no place in a full one: the recorder has enough to wake it. */
static int send_with_retries(int sock, const struct msghdr *header, bool may_wait)
{
    const struct timeval slice = {.tv_usec = TT_WAIT_SLICE_NS / 1000};
    if (may_wait && setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &slice, sizeof slice) != 0)
        return errno;
    tt_wait wait = {0};
    for (int flags = MSG_DONTWAIT; sendmsg(sock, header, MSG_NOSIGNAL | flags) < 0; flags = 0) {
        int error = errno;
        if ((error != EAGAIN && error != EINTR) || !may_wait || !tt_wait_goes_on(&wait, tt_link_heartbeat()))
            return error;
    }
    return 0;
}

static int send_message(tt_wire_kind kind, int fd, size_t size)
{
    tt_wire_message message = {wire.address.secret, TT_WIRE_VERSION, kind, wire.sender, size};
    struct sockaddr_un to;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct msghdr header = {.msg_name = &to,
                            .msg_namelen = tt_wire_socket(wire.address.name, &to),
                            .msg_iov = &(struct iovec){&message, sizeof message},
                            .msg_iovlen = 1};
    if (fd >= 0) {
        header.msg_control = control;
        header.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
        *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    }
    int sock = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sock < 0)
        return errno;
    int error = send_with_retries(sock, &header, fd >= 0);
    close(sock);
    return error;
}

/* Shared memory counts as a file, and passing the limit on those would raise a signal. */
static size_t largest_size(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

int tt_link_share(tt_wire_kind kind, size_t size, void (*prepare)(void *memory, size_t size), void **out)
{
    if (size > largest_size())
        return EFBIG;
    int fd = memfd_create("tracetool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return errno;
    void *memory = MAP_FAILED;
    if (ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        memory =
            mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (kind == TT_WIRE_RING ? MAP_POPULATE : 0), fd, 0);
    int error = memory == MAP_FAILED ? errno : 0;
    if (!error) {
        if (prepare)
            prepare(memory, size);
        error = send_message(kind, fd, size);
        if (error)
            munmap(memory, size);
        else
            *out = memory;
    }
    close(fd);
    return error;
}

static void prepare_page(void *memory, size_t size)
{
    (void)size;
    tt_wire_page *page = memory;
    tt_timeline_start(&page->start);
    page->pid = getpid();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives each new program 16 random bytes */
    const char *random = (const char *)getauxval(AT_RANDOM);
    page->image = random ? (uint32_t)tt_hash((tt_str){random, 16}) : 0;
    page->narrow = wire.narrow;
    page->lost = wire.private_page.lost;
    page->deferred = wire.private_page.deferred;
    page->ancestors = tt_ancestors_read();
}

int tt_link_open(bool narrow)
{
    wire.sender = (uint64_t)tt_monotonic_ns();
    wire.narrow = narrow;
    void *page = NULL;
    int error = tt_link_share(TT_WIRE_PAGE, sizeof *wire.page, prepare_page, &page);
    if (error == ECONNREFUSED && wire.board)
        wire.board->unreached++;
    wire.page = page;
    wire.open = !error;
    return error;
}

void tt_link_close(void)
{
    if (atomic_exchange(&wire.open, false))
        wire.page->ended = true;
    wire.board = NULL; /* A later capture has a writer of its own. */
}

void tt_link_abandon(void)
{
    if (wire.page)
        munmap(wire.page, sizeof *wire.page);
    if (wire.part)
        munmap(wire.part, wire.part_size);
    wire.open = false;
    wire.page = NULL;
    wire.part = NULL;
    memset(&wire.private_page, 0, sizeof wire.private_page);
}

bool tt_link_is_open(void)
{
    return wire.open;
}

bool tt_link_was_detached(void)
{
    return wire.page && wire.page->closed;
}

int tt_link_call(bool insist)
{
    if (wire.page->closed)
        return ECONNREFUSED;
    if (atomic_exchange(&wire.page->called, true) && !insist)
        return 0;
    /* Short of descriptors, the process merely waits for the recorder's next round. */
    return send_message(TT_WIRE_CALL, -1, 0) == ECONNREFUSED ? ECONNREFUSED : 0;
}

/* A recorder lives on while its disk is stalled, so its heartbeat is not enough to go by. */
int tt_link_flush(void)
{
    int64_t deadline = tt_monotonic_ns() + (wire.flush_has_timed_out ? TT_LATER_WAIT_NS : TT_FIRST_WAIT_NS);
    tt_wait wait = {.is_for_disk = tt_full_policy() == TT_FULL_DROP};
    for (uint64_t asked = ++wire.page->flushes_asked; wire.page->flushes_done < asked;) {
        int error = tt_link_call(true);
        if (error)
            return error;
        tt_wakeup_wait(&wire.page->flushed, TT_WAIT_SLICE_NS);
        if (wire.page->flushes_done < asked && tt_full_policy() != TT_FULL_WAIT &&
            (!tt_wait_goes_on(&wait, tt_link_heartbeat()) || tt_monotonic_ns() > deadline)) {
            wire.flush_has_timed_out = true;
            return ETIMEDOUT;
        }
    }
    wire.flush_has_timed_out = false;
    return 0;
}

int tt_link_journal(tt_entry_kind kind, tt_str first, tt_str second)
{
    tt_entry entry = {kind, (uint32_t)(first.len + second.len)};
    uint64_t size = tt_entry_size(entry.len);
    if (!wire.part || sizeof *wire.part + wire.part->used + size > wire.part_size) {
        size_t part_size = TT_MAX(sizeof *wire.part + size, TT_MIN(JOURNAL_PART_SIZE, largest_size()));
        void *part = NULL;
        int error = tt_link_share(TT_WIRE_JOURNAL, part_size, NULL, &part);
        if (!part)
            return error;
        if (wire.part)
            munmap(wire.part, wire.part_size);
        wire.part = part;
        wire.part_size = part_size;
    }
    char *to = mempcpy(wire.part->entries + wire.part->used, &entry, sizeof entry);
    memcpy(mempcpy(to, first.at, first.len), second.at, second.len);
    wire.part->used += size;
    return 0;
}
