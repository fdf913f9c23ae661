/* How the toolkit reports failure. It never prints and never exits. */
#ifndef TRACETOOL_STATUS_H
#define TRACETOOL_STATUS_H

#ifndef TT_API
#define TT_API __attribute__((visibility("default")))
#endif
#define TT_MUST_USE __attribute__((warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TT_OK = 0,
    TT_BAD_ARGUMENT = 1, /* The caller's mistake, whatever the input. */
    TT_BAD_INPUT = 2,    /* Malformed, or past a limit. */
    TT_NOT_A_TRACE = 3,  /* In no format that the toolkit reads. */
    TT_NOT_RECORDED = 4, /* The trace lacks what was asked for. */
    TT_SYSTEM = 5,       /* A system call failed. */
    TT_NO_MEMORY = 6,
    TT_CLOSED_PIPE = 7, /* Whoever was reading the output has gone. */
} tt_status;

/* The caller owns it. Filled in by any call that fails: the file, the place, the cause, and what to do. */
typedef struct {
    tt_status status;
    char message[1020];
    unsigned file_length;  /* The message begins with the name of the file at fault, this long; or 0. */
    unsigned cause_offset; /* Where the cause begins in the message, after the file and any label. */
} tt_error;

/* The release, such as "0.1.0". */
TT_API const char *tt_version(void);

#ifdef __cplusplus
}
#endif
#endif
