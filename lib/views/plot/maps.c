#include "views/plot/maps.h"

#include "analysis/memory/memmap.h"
#include "util/arrays.h"

#include <math.h>

enum { MOST_MAPS = 128, FEWEST_MAPS = 8, MOST_CHUNKS = 1 << 21 };

static void keep_fuller(tt_maps *all, tt_kept_map *kept, tt_kept_map other)
{
    tt_kept_map loser = other.used > kept->used ? *kept : other;
    if (other.used > kept->used)
        *kept = other;
    all->chunks -= loser.chunks;
}

static bool close_map(tt_maps *all, tt_map_series *s)
{
    if (!TT_RESERVE(s->maps, s->maps.len + 1))
        return false;
    bool is_full = s->maps.len == MOST_MAPS || (all->chunks > MOST_CHUNKS && s->maps.len >= FEWEST_MAPS);
    if (is_full && s->count % (2 * s->stride) == 0) {
        for (size_t i = 0; i < s->maps.len; i += 2) {
            s->maps.at[i / 2] = s->maps.at[i];
            keep_fuller(all, &s->maps.at[i / 2], s->maps.at[i + 1]);
        }
        s->maps.len /= 2;
        s->stride *= 2;
    }
    all->chunks += s->open.chunks;
    s->open.place = s->count;
    s->peak = fmax(s->peak, s->open.used);
    if (s->count++ % s->stride == 0)
        s->maps.at[s->maps.len++] = s->open;
    else
        keep_fuller(all, &s->maps.at[s->maps.len - 1], s->open);
    s->open = (tt_kept_map){0};
    return true;
}

/* Gives `key` the moment of a map. NULL when memory runs out. */
static tt_map_series *series_of(tt_maps *all, const tt_map_outline *map, tt_kept_map *key)
{
    uint32_t sess = tt_intern(&all->names, map->sess);
    uint32_t allocator = tt_intern(&all->names, map->allocator);
    uint32_t owner = all->are_shared ? TT_NONE : sess;
    uint32_t index =
        TT_FIND_OR_PUSH(all->series_at, allocator, owner, all->series, (tt_map_series){allocator, owner, .stride = 1});
    *key = (tt_kept_map){.time = map->time, .step = map->step, .sess = sess, .has_step = map->has_step};
    all->failed |= sess == TT_NONE || allocator == TT_NONE || index == TT_NONE;
    return all->failed ? NULL : &all->series.at[index];
}

static bool is_same_moment(const tt_kept_map *a, const tt_kept_map *b)
{
    return a->time == b->time && a->step == b->step && a->sess == b->sess;
}

/* The first pass wants no map. */
static bool weigh(void *context, const tt_map_outline *map)
{
    tt_maps *all = context;
    tt_kept_map key;
    tt_map_series *s = series_of(all, map, &key);
    if (!s)
        return false;
    if (s->open.chunks && !is_same_moment(&s->open, &key))
        all->failed |= !close_map(all, s);
    if (!s->open.chunks)
        s->open = key;
    s->open.used += (double)map->used;
    s->open.chunks += map->chunks;
    return false;
}

/* The kept map of that moment, if it is the one at `*at` or the next. Allocators of one name share a map. */
static tt_kept_map *find_kept(const tt_map_series *s, size_t *at, const tt_kept_map *key)
{
    for (size_t i = *at; i < s->maps.len && i <= *at + 1; i++)
        if (is_same_moment(&s->maps.at[i], key)) {
            *at = i;
            return &s->maps.at[i];
        }
    return NULL;
}

static bool is_kept(void *context, const tt_map_outline *map)
{
    tt_kept_map key;
    tt_map_series *s = series_of(context, map, &key);
    return s && find_kept(s, &s->asked, &key);
}

static bool see(void *context, const tt_table *table, size_t row)
{
    enum { TIME, SESS, STEP, ALLOCATOR = 4, ORIGIN, SIZE, IN_USE };
    tt_map_outline outline = {.time = tt_cell_int(table, TIME, row),
                              .step = tt_cell_int(table, STEP, row),
                              .sess = tt_cell_text(table, SESS, row),
                              .allocator = tt_cell_text(table, ALLOCATOR, row)};
    tt_kept_map key;
    tt_map_series *s = series_of(context, &outline, &key);
    tt_kept_map *map = s ? find_kept(s, &s->read, &key) : NULL;
    if (!map)
        return s != NULL;
    uint64_t origin = (uint64_t)tt_cell_int(table, ORIGIN, row), size = (uint64_t)tt_cell_int(table, SIZE, row);
    tt_stretch chunk = {origin, origin + TT_MIN(size, UINT64_MAX - origin), tt_cell_int(table, IN_USE, row)};
    if (!chunk.in_use) {
        map->free += (double)size;
        map->largest_free = fmax(map->largest_free, (double)size);
    }
    if (!map->stretches.len)
        return TT_PUSH(map->stretches, chunk);
    tt_stretch *last = TT_END(map->stretches) - 1;
    if (last->end != chunk.origin || last->in_use != chunk.in_use)
        return TT_PUSH(map->stretches, chunk);
    last->end = chunk.end;
    return true;
}

tt_status tt_maps_gather(tt_maps *maps, tt_figure *f, tt_error *err)
{
    maps->are_shared = !f->trace->traits.is_process && f->trace->sources.len == 1;
    tt_table *table;
    TT_TRY(tt_memmap_chosen(f->trace, &f->select, (tt_map_chooser){weigh, maps}, &table, err));
    tt_status status = tt_watch_rows(table, (tt_row_watcher){0}, err);
    tt_table_close(table);
    TT_TRY(status);
    TT_NEED(!maps->failed, err);
    for (tt_map_series *s = maps->series.at; s < TT_END(maps->series); s++)
        TT_NEED(close_map(maps, s), err);
    TT_TRY(tt_memmap_chosen(f->trace, &f->select, (tt_map_chooser){is_kept, maps}, &table, err));
    TT_TRY(tt_figure_read(table, (tt_row_watcher){see, maps}, &f->notes, err));
    TT_NEED(!maps->failed, err);
    return TT_OK;
}

void tt_maps_free(tt_maps *maps)
{
    for (tt_map_series *s = maps->series.at; s < TT_END(maps->series); s++) {
        for (size_t i = 0; i < s->maps.len; i++)
            free(s->maps.at[i].stretches.at);
        free(s->maps.at);
    }
    free(maps->series.at);
    tt_interner_free(&maps->names);
    tt_map_free(&maps->series_at);
}
