#include "message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "base/escape.h"

enum { FIRST_DRAW_MS = 500, REDRAW_MS = 100, USUAL_WIDTH = 80 };

void tt_say(const char *message)
{
    char line[TT_LINE_SIZE];
    fprintf(stderr, "tracetool: %.*s\n", tt_escape_controls(line, sizeof line, message), line);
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

    char text[TT_LINE_SIZE], line[TT_LINE_SIZE];
    if (total)
        snprintf(text, sizeof text, "%3.0f %% %s", done < total ? 100.0 * (double)done / (double)total : 100, what);
    else
        snprintf(text, sizeof text, "%.1f MB %s", (double)done / 1e6, what);
    /* A line that wrapped could not be drawn over. */
    size_t width = tt_terminal_width(STDERR_FILENO);
    int len = tt_escape_controls(line, width && width < sizeof line ? width : USUAL_WIDTH, text);
    if (len > meter->drawn)
        meter->drawn = len;
    fprintf(stderr, "\r%-*.*s", meter->drawn, len, line);
}

void tt_meter_stop(tt_meter *meter)
{
    if (meter->drawn)
        fprintf(stderr, "\r%*s\r", meter->drawn, "");
    *meter = (tt_meter){.due_ms = INT64_MAX};
}
