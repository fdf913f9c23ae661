#include "input/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

enum { MAX_LAYERS = 4, LEAST_ROOM = 4 };

typedef struct {
    tt_input base;
    tt_input_file file;
} file_layer;

static tt_status read_file(tt_input *input, char *to, size_t room, size_t *got, tt_error *err)
{
    ssize_t n;
    while ((n = read(input->file->fd, to, room)) < 0)
        if (errno != EINTR)
            return tt_fail_in(err, TT_SYSTEM, input->file->name, "byte %llu: cannot read: %s",
                              (unsigned long long)input->file->position, strerror(errno));
    *got = (size_t)n;
    input->file->position += *got;
    return TT_OK;
}

static void close_file(tt_input *input)
{
    close(input->file->fd);
}

static tt_status open_file(const char *path, tt_input **out, tt_error *err)
{
    bool standard = strcmp(path, "-") == 0;
    const char *name = standard ? "standard input" : path;
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return tt_fail_in(err, TT_SYSTEM, name, "cannot open: %s", strerror(errno));
    file_layer *layer = calloc(1, sizeof *layer);
    if (!layer) {
        close(fd);
        return tt_no_memory(err);
    }
    struct stat about;
    bool seekable = fstat(fd, &about) == 0 && S_ISREG(about.st_mode) && lseek(fd, 0, SEEK_CUR) == 0;
    layer->file =
        (tt_input_file){.name = name, .fd = fd, .seekable = seekable, .size = seekable ? (uint64_t)about.st_size : 0};
    layer->base = (tt_input){.produce = read_file, .release = close_file, .file = &layer->file};
    *out = &layer->base;
    return TT_OK;
}

static tt_status add_layers(tt_input **input, tt_error *err)
{
    for (size_t depth = 0;; depth++) {
        tt_str head;
        tt_input *layer;
        TT_TRY(tt_input_peek(*input, TT_PEEK_SIZE, &head, err));
        TT_TRY(tt_decoder_for(head, &layer, err));
        if (!layer)
            return TT_OK;
        layer->below = *input;
        layer->file = layer->below->file;
        *input = layer;
        if (depth == MAX_LAYERS)
            return tt_fail_in(err, TT_BAD_INPUT, layer->file->name,
                              "byte 0: compressed more than %d times over; unpack it first", MAX_LAYERS);
    }
}

tt_status tt_input_open(const char *path, tt_input **out, tt_error *err)
{
    *out = NULL;
    TT_TRY(open_file(path, out, err));
    tt_status status = add_layers(out, err);
    if (status != TT_OK) {
        tt_input_close(*out);
        *out = NULL;
    }
    return status;
}

tt_status tt_input_peek(tt_input *input, size_t least, tt_str *bytes, tt_error *err)
{
    tt_buf *ahead = &input->ahead;
    while (ahead->len - input->taken < least && !input->ended) {
        ahead->len -= input->taken;
        if (input->taken)
            memmove(ahead->at, ahead->at + input->taken, ahead->len);
        input->taken = 0;
        size_t got;
        char *room = tt_buf_room(ahead, TT_PEEK_SIZE);
        TT_NEED(room, err);
        TT_TRY(input->produce(input, room, TT_PEEK_SIZE, &got, err));
        ahead->len += got;
        input->ended = got == 0;
    }
    *bytes = (tt_str){tt_buf_view(ahead).at + input->taken, ahead->len - input->taken};
    return TT_OK;
}

tt_status tt_input_read(tt_input *input, char *to, size_t len, size_t *got, tt_error *err)
{
    *got = 0;
    while (*got < len) {
        size_t room = len - *got, n;
        if (input->taken < input->ahead.len || input->ended || room < LEAST_ROOM) {
            tt_str ahead;
            TT_TRY(tt_input_peek(input, 1, &ahead, err));
            n = TT_MIN(ahead.len, room);
            memcpy(to + *got, ahead.at, n);
            input->taken += n;
        } else {
            TT_TRY(input->produce(input, to + *got, room, &n, err));
            input->ended = n == 0;
        }
        if (!n)
            break;
        *got += n;
    }
    return TT_OK;
}

tt_status tt_input_copy_to_temp(tt_input *input, int *fd, uint64_t *size, tt_error *err)
{
    TT_TRY(tt_temp_open(fd, err));
    for (tt_str bytes;; input->taken += bytes.len, *size += bytes.len) {
        TT_TRY(tt_input_peek(input, 1, &bytes, err));
        if (!bytes.len)
            return TT_OK;
        TT_TRY(tt_write_all(*fd, TT_TEMP_NAME, bytes.at, bytes.len, err));
    }
}

void tt_input_close(tt_input *input)
{
    while (input) {
        tt_input *below = input->below;
        if (input->release)
            input->release(input);
        free(input->ahead.at);
        free(input);
        input = below;
    }
}
