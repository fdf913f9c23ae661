/* The per-line profile: which code is watched (codes.c), what its frames and lines become (lines.c), and the two ways
 * to hear of them (monitor.c from Python 3.12, tracer.c before). All of it needs Python's lock. */
#ifndef TT_PYTHON_LINES_H
#define TT_PYTHON_LINES_H

#include "adapters/python/api.h"

#include "base/map.h"

/* What is known of a watched code object. It dies with that. */
typedef struct tt_code {
    PyObject *object;
    struct tt_code *next, **link;
    bool is_marked; /* The user marked it. Otherwise it is watched only for being the user's code. */
    bool is_described, is_monitored;
    tt_name name;
    char *file, *function;
    int first_line;
    int start; /* The offset at which a call begins, if it can be resumed; otherwise INT_MAX. */
    TT_VEC(tt_name) lines;
    tt_map line_at; /* Line numbers by bytecode offset. */
} tt_code;

extern PyMethodDef tt_code_functions[], tt_line_functions[], tt_monitor_functions[], tt_tracer_functions[];

/* From now on `describe` is asked about each watched code object as it first runs. NULL: nothing is watched. */
void tt_codes_watch(PyObject *describe, bool all_of_the_users);
bool tt_codes_are_watched(void);
bool tt_codes_are_all_watched(void);
/* NULL if it is not watched. */
tt_code *tt_code_look_up(PyObject *object);
/* What that last found, if it is still watched. */
extern tt_code *tt_latest_code;

static inline tt_code *tt_code_of(PyObject *object)
{
    return TT_LIKELY(tt_latest_code && tt_latest_code->object == object) ? tt_latest_code : tt_code_look_up(object);
}

/* A list of all that are or were. */
PyObject *tt_codes_list(void);
/* Gives it its name, unless it turns out not to be worth one. False, with the exception, if a signal's handler raised
 * one meanwhile. */
bool tt_code_describe(tt_code *code);
/* Zero if it has no such line. */
tt_name tt_code_define_line(tt_code *code, int line);
/* Offsets are in bytes. 0 for an instruction that is in no line. */
int tt_code_line_at(tt_code *code, int offset);

/* A frame starts or goes on at `offset`. These two are false as tt_code_describe is. */
bool tt_lines_enter(tt_code *code, int offset);
bool tt_lines_hit(tt_code *code, int line);
void tt_lines_leave(const tt_code *code);
/* Of the calling thread. */
bool tt_lines_are_open(void);
void tt_lines_leave_all(void);

/* Has Python report the code's events, if the monitor is on. False with an exception set. */
bool tt_monitor_follow(tt_code *code);

#endif
