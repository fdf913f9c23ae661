#include "core/link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { JOURNAL_PART_SIZE = 256 << 10 };

static struct {
    tt_wire_address address;
    uint64_t sender;
    bool narrow;
    atomic_bool open;
    tt_wire_page *page; /* Stays mapped after closing: another thread may be about to call. */
    tt_journal_part *part;
    size_t part_size;
} wire;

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
    int sock = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), error;
    if (sock < 0)
        return errno;
    /* A call needs no place in a full queue: the recorder has enough to wake it. */
    do
        error = sendmsg(sock, &header, MSG_NOSIGNAL | (fd < 0 ? MSG_DONTWAIT : 0)) < 0 ? errno : 0;
    while (error == EINTR);
    close(sock);
    return error;
}

int tt_link_share(tt_wire_kind kind, size_t size, void (*prepare)(void *memory, size_t size), void **out)
{
    struct rlimit limit; /* Passing it would raise a signal. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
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
        if ((error = send_message(kind, fd, size)))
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
    page->narrow = wire.narrow;
    page->lineage = tt_lineage_read();
}

int tt_link_open(const tt_wire_address *address, bool narrow)
{
    wire.address = *address;
    wire.sender = (uint64_t)tt_monotonic_ns();
    wire.narrow = narrow;
    void *page = NULL;
    int error = tt_link_share(TT_WIRE_PAGE, sizeof *wire.page, prepare_page, &page);
    wire.page = page;
    wire.open = !error;
    return error;
}

void tt_link_close(void)
{
    if (atomic_exchange(&wire.open, false))
        wire.page->ended = true;
}

void tt_link_claim_steps(void)
{
    if (wire.open)
        wire.page->has_steps = true;
}

bool tt_link_may_rest(void)
{
    return wire.open && atomic_load_explicit(&wire.page->rests, memory_order_relaxed);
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
}

bool tt_link_is_open(void)
{
    return wire.open;
}

bool tt_link_was_dismissed(void)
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

int tt_link_flush(void)
{
    int error = 0;
    for (uint64_t asked = ++wire.page->flushes_asked; wire.page->flushes_done < asked && !(error = tt_link_call(true));)
        tt_bell_wait(&wire.page->flushed, TT_LINK_PATIENCE_NS);
    return error;
}

int tt_link_journal(tt_entry_kind kind, tt_str first, tt_str second)
{
    tt_entry entry = {kind, (uint32_t)(first.len + second.len)};
    uint64_t size = tt_entry_size(entry.len);
    if (!wire.part || sizeof *wire.part + wire.part->used + size > wire.part_size) {
        size_t part_size = TT_MAX(sizeof *wire.part + size, JOURNAL_PART_SIZE);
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
