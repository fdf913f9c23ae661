#include "message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_DRAW_MS = 500, REDRAW_MS = 100, LINE_SIZE = 8192, USUAL_WIDTH = 80 };

/* Fills `line` with as many whole characters as fit, and returns their length. */
static int escape(char *line, size_t size, const char *text)
{
    enum { LONGEST = sizeof "\\u{9f}" };
    size_t len = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool continues = (*at & 0xc0) == 0x80;
        if (len + (continues ? 1 : LONGEST) >= size)
            break;
        if (*at < ' ' || *at == 0x7f)
            len += (size_t)snprintf(line + len, LONGEST, "\\x%02x", *at);
        else if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            len += (size_t)snprintf(line + len, LONGEST, "\\u{%x}", *++at);
        else
            line[len++] = (char)*at;
    }
    return (int)len;
}

void tt_say(const char *message)
{
    char line[LINE_SIZE];
    fprintf(stderr, "tracetool: %.*s\n", escape(line, sizeof line, message), line);
}

int tt_print_note(int fd, const char *note)
{
    char line[LINE_SIZE];
    return dprintf(fd, "(%.*s)\n", escape(line, sizeof line, note), line);
}

void tt_sayf(const char *format, ...)
{
    char message[2 * PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    tt_say(message);
}

size_t tt_terminal_width(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

tt_meter tt_meter_start(void)
{
    return (tt_meter){.due_ms = isatty(STDERR_FILENO) ? now_ms() + FIRST_DRAW_MS : INT64_MAX};
}

void tt_meter_show(void *context, const char *what, uint64_t done, uint64_t total)
{
    tt_meter *meter = context;
    int64_t now = now_ms();
    if (now < meter->due_ms)
        return;
    meter->due_ms = now + REDRAW_MS;

    char text[LINE_SIZE], line[LINE_SIZE];
    if (total)
        snprintf(text, sizeof text, "%3.0f %% %s", done < total ? 100.0 * (double)done / (double)total : 100, what);
    else
        snprintf(text, sizeof text, "%.1f MB %s", (double)done / 1e6, what);
    /* A line that wrapped could not be drawn over. */
    size_t width = tt_terminal_width(STDERR_FILENO);
    int len = escape(line, width && width < sizeof line ? width : USUAL_WIDTH, text);
    meter->drawn = len > meter->drawn ? len : meter->drawn;
    fprintf(stderr, "\r%-*.*s", meter->drawn, len, line);
}

void tt_meter_stop(tt_meter *meter)
{
    if (meter->drawn)
        fprintf(stderr, "\r%*s\r", meter->drawn, "");
    *meter = (tt_meter){.due_ms = INT64_MAX};
}
