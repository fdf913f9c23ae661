/* What the page shows, in order. */
#ifndef TT_REPORT_SECTIONS_H
#define TT_REPORT_SECTIONS_H

#include <tracetool/plot.h>

/* The steps that a part covers, where the user chose none. */
typedef enum {
    TT_OWN_STEPS,   /* Its command's default. */
    TT_TIMED_STEPS, /* The same, known from the page's one survey. */
    TT_SOME_STEPS,  /* Of a long run only a stretch, since it sorts every op. */
} tt_coverage;

/* A table, or with no `make` a plot. A list of them ends with one that has no title. */
typedef struct {
    const char *section; /* Begins one, unless NULL. The first is that of the findings. */
    const char *title;
    const char *command; /* That gives the same, and the rest of it. */
    tt_status (*make)(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err);
    int variant; /* Of a plot, its kind. */
    tt_coverage coverage;
    const char *columns; /* NULL for all. */
    /* A sentence about the first row, with columns' names in braces. It is left out if one has no value. */
    const char *finding;
    const char *findings_in_notes; /* The first few notes with these words are findings too. */
    bool is_rare;                  /* It is not missed where it has no rows. */
    bool is_listing;               /* It gets more room. */
} tt_page_part;

extern const tt_page_part tt_page_parts[];

/* The `make` of the part whose rows the plot of steps marks. */
tt_status tt_make_outliers(tt_trace *trace, const tt_select *select, int variant, tt_table **out, tt_error *err);

#endif
