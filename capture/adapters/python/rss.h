/* The counter "rss": the process's resident memory, in bytes. Not thread-safe. */
#ifndef TT_PYTHON_RSS_H
#define TT_PYTHON_RSS_H

/* For a new capture, or in a forked child. */
void tt_rss_reset(void);
/* Before a step's end. After the first steps, it passes over as many as keeps its cost to a thousandth of the time. */
void tt_rss_emit(void);

#endif
