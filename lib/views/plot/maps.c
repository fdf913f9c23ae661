#include "views/plot/maps.h"
#include "util/arrays.h"

#include <math.h>

enum { MOST_MAPS = 128, FEWEST_MAPS = 8, MOST_STRETCHES = 1 << 21 };

static void keep_fuller(tt_maps *all, tt_kept_map *kept, tt_kept_map other)
{
    tt_kept_map loser = other.used > kept->used ? *kept : other;
    if (other.used > kept->used)
        *kept = other;
    all->stretches -= loser.stretches.len;
    free(loser.stretches.at);
}

static bool close_map(tt_maps *all, tt_map_series *s)
{
    if (!TT_RESERVE(s->maps, s->maps.len + 1))
        return false;
    bool is_full = s->maps.len == MOST_MAPS || (all->stretches > MOST_STRETCHES && s->maps.len >= FEWEST_MAPS);
    if (is_full && s->count % (2 * s->stride) == 0) {
        for (size_t i = 0; i < s->maps.len; i += 2) {
            s->maps.at[i / 2] = s->maps.at[i];
            keep_fuller(all, &s->maps.at[i / 2], s->maps.at[i + 1]);
        }
        s->maps.len /= 2;
        s->stride *= 2;
    }
    all->stretches += s->open.stretches.len;
    s->open.place = s->count;
    s->peak = fmax(s->peak, s->open.used);
    if (s->count++ % s->stride == 0)
        s->maps.at[s->maps.len++] = s->open;
    else
        keep_fuller(all, &s->maps.at[s->maps.len - 1], s->open);
    s->open = (tt_kept_map){0};
    return true;
}

static bool see(void *context, const tt_table *table, size_t row)
{
    enum { TIME, SESS, STEP, ALLOCATOR = 4, ORIGIN, SIZE, IN_USE };
    tt_maps *all = context;
    uint32_t sess = tt_intern(&all->names, tt_cell_text(table, SESS, row));
    uint32_t allocator = tt_intern(&all->names, tt_cell_text(table, ALLOCATOR, row));
    uint32_t owner = all->are_shared ? TT_NONE : sess;
    uint32_t index =
        TT_FIND_OR_PUSH(all->series_at, allocator, owner, all->series, (tt_map_series){allocator, owner, .stride = 1});
    if (sess == TT_NONE || allocator == TT_NONE || index == TT_NONE)
        return false;
    tt_map_series *s = &all->series.at[index];
    tt_kept_map *map = &s->open;
    int64_t time = tt_cell_int(table, TIME, row), step = tt_cell_int(table, STEP, row);
    if (map->stretches.len && (map->time != time || map->step != step || map->sess != sess) && !close_map(all, s))
        return false;
    map->time = time;
    map->step = step;
    map->has_step = tt_cell_has(table, STEP, row);
    map->sess = sess;
    uint64_t origin = (uint64_t)tt_cell_int(table, ORIGIN, row), size = (uint64_t)tt_cell_int(table, SIZE, row);
    tt_stretch chunk = {origin, origin + TT_MIN(size, UINT64_MAX - origin), tt_cell_int(table, IN_USE, row)};
    *(chunk.in_use ? &map->used : &map->free) += (double)size;
    if (!chunk.in_use)
        map->largest_free = fmax(map->largest_free, (double)size);
    tt_stretch *last = map->stretches.len ? TT_END(map->stretches) - 1 : NULL;
    if (!last || last->end != chunk.origin || last->in_use != chunk.in_use)
        return TT_PUSH(map->stretches, chunk);
    last->end = chunk.end;
    return true;
}

tt_status tt_maps_gather(tt_maps *maps, tt_figure *f, tt_error *err)
{
    maps->are_shared = !f->trace->traits.is_process && f->trace->sources.len == 1;
    tt_table *table;
    TT_TRY(tt_memmap(f->trace, &f->select, NULL, &table, err));
    TT_TRY(tt_figure_read(table, (tt_row_watcher){see, maps}, &f->notes, err));
    for (tt_map_series *s = maps->series.at; s < TT_END(maps->series); s++)
        TT_NEED(close_map(maps, s), err);
    return TT_OK;
}

void tt_maps_free(tt_maps *maps)
{
    for (tt_map_series *s = maps->series.at; s < TT_END(maps->series); s++) {
        for (size_t i = 0; i < s->maps.len; i++)
            free(s->maps.at[i].stretches.at);
        free(s->maps.at);
        free(s->open.stretches.at);
    }
    free(maps->series.at);
    tt_interner_free(&maps->names);
    tt_map_free(&maps->series_at);
}
