/* Why the latest capture did not start, or ended early. */
#ifndef TT_THREAD_FAILURE_H
#define TT_THREAD_FAILURE_H

#include <stdbool.h>

/* Forgets the last failure. With `aloud`, the next one is also told on standard error. */
void tt_failure_reset(bool aloud);
/* Keeps the first failure as "<format>: <what the errno value `code` means>", and returns `code`. */
int tt_failure_note(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
int tt_failure_code(void);
/* One line on standard error. */
void tt_failure_say(const char *message, const char *ending);

void tt_failure_before_fork(void);
void tt_failure_after_fork(void);

#endif
