/* The running frames of one process's threads, each with its line. A thread reports them whether or not anything is
 * being recorded: it may sleep through a pause, and a helper process cannot know which steps are chosen. Here their
 * spans are ended when recording goes off, and begun again when it comes back. */
#ifndef TT_WRITER_OPEN_FRAMES_H
#define TT_WRITER_OPEN_FRAMES_H

#include "base/map.h"
#include "format/event.h"

typedef struct {
    uint64_t span, logged_span; /* The thread's id for it, and the log's. */
    uint32_t site, line;        /* The line is a site too, or 0 before the first. */
} tt_open_frame;

typedef TT_VEC(tt_open_frame) tt_frame_stack;

/* Zero-initialised means empty. */
typedef struct {
    TT_VEC(tt_frame_stack) of_track;
    tt_map track_of_span;
    TT_VEC(tt_event) edges; /* What the latest tt_open_frames_hide has for the log. */
    uint64_t reopened;
    bool hidden;
    bool failed; /* Memory ran out. */
} tt_open_frames;

/* Whether it is a line or an edge of a frame. An end gets the id that its beginning has in the log. */
bool tt_open_frames_see(tt_open_frames *frames, tt_event *event);
/* Ends all spans, or begins them again. */
void tt_open_frames_hide(tt_open_frames *frames, bool hidden, int64_t time);
void tt_open_frames_free(tt_open_frames *frames);

#endif
