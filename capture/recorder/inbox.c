#include "recorder/inbox.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* Linux lets others attach memory that is marked for removal, so nothing is left after a kill. */
static void make_board(tt_inbox *inbox)
{
    int id = shmget(IPC_PRIVATE, sizeof *inbox->board, 0600);
    if (id < 0)
        return;
    tt_wire_board *board = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)board == -1)
        return;
    board->secret = inbox->address.secret;
    inbox->board = board;
    inbox->address.board = id;
}

int tt_inbox_open(tt_inbox *inbox)
{
    uint64_t random[2];
    *inbox = (tt_inbox){.fd = -1, .board = &inbox->own_board};
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return errno;
    tt_ticks_choose();
    inbox->address = (tt_wire_address){random[0], random[1], tt_ticks_are_cycles, -1};
    make_board(inbox);
    struct sockaddr_un name;
    socklen_t len = tt_wire_socket(inbox->address.name, &name);
    inbox->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (inbox->fd >= 0 && setsockopt(inbox->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
        bind(inbox->fd, (struct sockaddr *)&name, len) == 0)
        return 0;
    int error = errno;
    tt_inbox_close(inbox);
    return error;
}

/* Keeps the first descriptor, and closes any others. */
static int read_control(struct msghdr *header, pid_t *pid)
{
    int kept = -1;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) {
            struct ucred sender;
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
            *pid = sender.pid;
        }
        for (size_t at = 0; part->cmsg_type == SCM_RIGHTS && CMSG_LEN(at + sizeof kept) <= part->cmsg_len;
             at += sizeof kept) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (kept < 0)
                kept = fd;
            else
                close(fd);
        }
    }
    return kept;
}

static int map(int fd, tt_delivery *out)
{
    struct stat about;
    if (fd < 0)
        return EMFILE; /* The kernel drops a descriptor that there is no room for. */
    if (fstat(fd, &about) != 0 || (uint64_t)about.st_size < out->size)
        return EINVAL;
    out->memory = mmap(NULL, out->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return out->memory == MAP_FAILED ? errno : 0;
}

int tt_inbox_take(tt_inbox *inbox, tt_delivery *out)
{
    while (inbox->fd >= 0) {
        tt_wire_message message = {0};
        alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
        struct msghdr header = {.msg_iov = &(struct iovec){&message, sizeof message},
                                .msg_iovlen = 1,
                                .msg_control = control,
                                .msg_controllen = sizeof control};
        if (recvmsg(inbox->fd, &header, MSG_CMSG_CLOEXEC) < 0)
            return errno;
        *out = (tt_delivery){.kind = message.kind, .sender = message.sender, .size = message.size};
        int fd = read_control(&header, &out->pid);
        bool from_job = message.secret == inbox->address.secret, known = from_job && message.version == TT_WIRE_VERSION;
        int error = known && message.kind != TT_WIRE_CALL ? map(fd, out) : 0;
        if (fd >= 0)
            close(fd);
        if (known)
            return error;
        inbox->met_other_version |= from_job;
    }
    return EAGAIN;
}

void tt_inbox_close(tt_inbox *inbox)
{
    if (inbox->fd >= 0)
        close(inbox->fd);
    inbox->fd = -1;
}
