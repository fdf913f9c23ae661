/* Each child owns its memory, since a consumer may move one out of its parent. */
#include <errno.h>
#include <tracetool/arrow.h>

#include "output/chunk.h"
#include "util/large.h"

enum { ARRAY_ROWS = 240 << 10 }; /* A column of numbers nearly fills a huge page. */

typedef struct {
    tt_table *table;
    tt_time_style time;
    tt_error err;
    size_t sizes[][3]; /* Of each column's buffers last time, which spares the next ones from growing. */
} stream;

static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++)
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
    free(schema->private_data);
    schema->release = NULL;
}

static int get_schema(struct ArrowArrayStream *self, struct ArrowSchema *out)
{
    static const char *const formats[] = {[TT_TYPE_INT] = "l",
                                          [TT_TYPE_UINT] = "L",
                                          [TT_TYPE_REAL] = "g",
                                          [TT_TYPE_TEXT] = "u",
                                          [TT_TYPE_TIME] = "tsn:UTC"};
    const stream *s = self->private_data;
    size_t width = s->table->width;
    struct ArrowSchema *children = calloc(width, sizeof *children + sizeof(void *));
    if (!children)
        return ENOMEM;
    *out = (struct ArrowSchema){.format = "+s",
                                .name = "",
                                .children = (struct ArrowSchema **)(void *)(children + width),
                                .release = release_schema,
                                .private_data = children};
    for (size_t i = 0; i < width; i++) {
        tt_type type = s->table->columns[i].type;
        char *name = strdup(s->table->columns[i].name);
        if (!name) {
            release_schema(out);
            return ENOMEM;
        }
        children[i] = (struct ArrowSchema){.format = formats[type == TT_TYPE_TIME && s->time ? TT_TYPE_INT : type],
                                           .name = name,
                                           .flags = ARROW_FLAG_NULLABLE,
                                           .release = release_schema,
                                           .private_data = name};
        out->children[out->n_children++] = &children[i];
    }
    return 0;
}

typedef struct {
    tt_chunk_column cells;
    const void *buffers[3];
} column;

static void release_column(struct ArrowArray *array)
{
    tt_chunk_column_free(&((column *)array->private_data)->cells);
    free(array->private_data);
    array->release = NULL;
}

static void release_batch(struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release)
            array->children[i]->release(array->children[i]);
    free(array->private_data);
    array->release = NULL;
}

/* Takes the cells, and leaves them empty. */
static bool make_batch(const tt_table *table, tt_chunk_column *cells, size_t rows, struct ArrowArray *out)
{
    static const void *no_nulls[1];
    struct ArrowArray *children = calloc(table->width, sizeof *children + sizeof(void *));
    if (!children)
        return false;
    *out = (struct ArrowArray){.length = (int64_t)rows,
                               .n_buffers = 1,
                               .buffers = no_nulls,
                               .children = (struct ArrowArray **)(void *)(children + table->width),
                               .release = release_batch,
                               .private_data = children};
    for (size_t i = 0; i < table->width; i++) {
        column *own = malloc(sizeof *own);
        if (!own) {
            release_batch(out);
            return false;
        }
        bool is_text = table->columns[i].type == TT_TYPE_TEXT;
        *own = (column){cells[i],
                        {cells[i].valid.at, is_text ? cells[i].offsets.at : cells[i].values.at, cells[i].values.at}};
        children[i] = (struct ArrowArray){.length = (int64_t)rows,
                                          .null_count = (int64_t)cells[i].missing,
                                          .n_buffers = 2 + is_text,
                                          .buffers = own->buffers,
                                          .release = release_column,
                                          .private_data = own};
        cells[i] = (tt_chunk_column){0};
        out->children[out->n_children++] = &children[i];
    }
    return true;
}

/* `buf` is empty. Touching fresh memory is most of the cost of a large table. */
static bool prepare(tt_buf *buf, size_t size)
{
    buf->cap = size > TT_HUGE_PAGE / 2 ? TT_MAX(size, TT_HUGE_PAGE) : size;
    return !size || (buf->at = tt_alloc_large(buf->cap));
}

static tt_status read_batch(stream *s, tt_chunk_column *cells, struct ArrowArray *out)
{
    size_t rows, width = s->table->width;
    for (size_t i = 0; i < width; i++)
        TT_NEED(prepare(&cells[i].valid, s->sizes[i][0]) && prepare(&cells[i].values, s->sizes[i][1]) &&
                    prepare(&cells[i].offsets, s->sizes[i][2]),
                &s->err);
    TT_TRY(tt_read_chunk(s->table, ARRAY_ROWS, s->time, cells, &rows, &s->err));
    for (size_t i = 0; i < width; i++) {
        const size_t sizes[] = {cells[i].valid.len, cells[i].values.len, cells[i].offsets.len};
        for (size_t n = 0; n < TT_COUNT(sizes); n++)
            s->sizes[i][n] = sizes[n] + sizes[n] / 16;
    }
    TT_NEED(!rows || make_batch(s->table, cells, rows, out), &s->err);
    return TT_OK;
}

static int get_next(struct ArrowArrayStream *self, struct ArrowArray *out)
{
    stream *s = self->private_data;
    *out = (struct ArrowArray){0};
    tt_chunk_column *cells = calloc(s->table->width, sizeof *cells);
    tt_status status = cells ? read_batch(s, cells, out) : tt_no_memory(&s->err);
    for (size_t i = 0; cells && i < s->table->width; i++)
        tt_chunk_column_free(&cells[i]);
    free(cells);
    return status == TT_OK ? 0 : status == TT_NO_MEMORY ? ENOMEM : EIO;
}

static const char *get_last_error(struct ArrowArrayStream *self)
{
    const stream *s = self->private_data;
    return s->err.status == TT_OK ? NULL : s->err.message;
}

static void release_stream(struct ArrowArrayStream *self)
{
    free(self->private_data);
    self->release = NULL;
}

tt_status tt_table_stream(tt_table *table, tt_time_style time, struct ArrowArrayStream *out, tt_error *err)
{
    if ((unsigned)time > TT_TIME_REL)
        return tt_fail(err, TT_BAD_ARGUMENT, "`time` is not a tt_time_style");
    stream *s = calloc(1, sizeof *s + table->width * sizeof *s->sizes);
    TT_NEED(s, err);
    s->table = table;
    s->time = time;
    *out = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, s};
    return TT_OK;
}
