#include "recorder/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/intern.h"

/* The folder goes by its identity, which is the same through any mount or link, and differs between containers. */
static int find_address(const char *log, int *folder, struct sockaddr_un *to, socklen_t *len)
{
    char path[PATH_MAX];
    if (!realpath(log, path))
        snprintf(path, sizeof path, "%s", log);
    char *slash = strrchr(path, '/');
    uint64_t name = tt_hash(tt_cstr(slash ? slash + 1 : path));
    if (slash)
        slash[1] = '\0';
    struct stat about;
    *folder = open(slash ? path : ".", O_PATH | O_CLOEXEC);
    if (*folder < 0 || fstat(*folder, &about) != 0)
        return errno;
    *to = (struct sockaddr_un){.sun_family = AF_UNIX};
    int used = snprintf(to->sun_path + 1, sizeof to->sun_path - 1, "tracetool-control-%jx-%jx-%" PRIx64,
                        (uintmax_t)about.st_dev, (uintmax_t)about.st_ino, name);
    *len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)used);
    return 0;
}

/* With no name, the kernel gives it one. */
static int open_socket(tt_remote *r, const struct sockaddr_un *name, socklen_t len)
{
    r->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = r->fd >= 0 && setsockopt(r->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
              bind(r->fd, (const struct sockaddr *)name, len) == 0;
    return ok ? 0 : errno;
}

/* EPERM if it is from another user, and EPROTO if it has another size. There is no room for descriptors, so the kernel
 * closes any that come. */
static int receive(tt_remote *r, void *message, size_t size)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr header = {.msg_name = &r->caller,
                            .msg_namelen = sizeof r->caller,
                            .msg_iov = &(struct iovec){message, size},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    ssize_t got = recvmsg(r->fd, &header, MSG_TRUNC | MSG_CMSG_CLOEXEC);
    if (got < 0)
        return errno;
    r->caller_len = header.msg_namelen;
    const struct cmsghdr *part = CMSG_FIRSTHDR(&header);
    struct ucred sender;
    if (!part || part->cmsg_type != SCM_CREDENTIALS)
        return EPERM;
    memcpy(&sender, CMSG_DATA(part), sizeof sender);
    if (sender.uid != getuid())
        return EPERM;
    return (size_t)got == size ? 0 : EPROTO;
}

int tt_remote_listen(tt_remote *r, const char *log)
{
    struct sockaddr_un name;
    socklen_t len = 0;
    *r = TT_NO_REMOTE;
    int error = find_address(log, &r->folder, &name, &len);
    if (!error)
        error = open_socket(r, &name, len);
    if (error)
        tt_remote_close(r);
    return error;
}

bool tt_remote_take(tt_remote *r, tt_order *order)
{
    int error = r->fd < 0 ? EAGAIN : receive(r, order, sizeof *order);
    if (!error && order->verb <= TT_ORDER_KEEP && order->steps <= INT64_MAX)
        return true;
    if (!error || error == EPERM || error == EPROTO)
        tt_remote_reply(r, (tt_remote_answer){.is_refused = true});
    return false;
}

void tt_remote_reply(const tt_remote *r, tt_remote_answer answer)
{
    sendto(r->fd, &answer, sizeof answer, MSG_NOSIGNAL, (const struct sockaddr *)&r->caller, r->caller_len);
}

void tt_remote_close(tt_remote *r)
{
    if (r->fd >= 0)
        close(r->fd);
    if (r->folder >= 0)
        close(r->folder);
    *r = TT_NO_REMOTE;
}

static int ask(tt_remote *r, const char *log, tt_order order, int timeout_ms, tt_remote_answer *answer)
{
    struct sockaddr_un to;
    socklen_t len = 0;
    int error = find_address(log, &r->folder, &to, &len);
    if (!error)
        error = open_socket(r, &(struct sockaddr_un){.sun_family = AF_UNIX}, sizeof(sa_family_t));
    if (error)
        return error;
    if (connect(r->fd, (struct sockaddr *)&to, len) != 0 || send(r->fd, &order, sizeof order, MSG_NOSIGNAL) < 0)
        return errno == EAGAIN ? ETIMEDOUT : errno;
    if (poll(&(struct pollfd){r->fd, POLLIN, 0}, 1, timeout_ms) != 1)
        return ETIMEDOUT;
    error = receive(r, answer, sizeof *answer);
    return !error && answer->is_refused ? EPROTO : error;
}

int tt_remote_ask(const char *log, tt_order order, int timeout_ms, tt_remote_answer *answer)
{
    tt_remote r = TT_NO_REMOTE;
    int error = ask(&r, log, order, timeout_ms, answer);
    tt_remote_close(&r);
    return error;
}
