/* Which segments a device had before its history, and what changed between the history's end and the dump.
 *
 * An expandable segment is mapped and unmapped in any pieces, so the addresses are cut into cells at every edge that
 * the snapshot mentions, and each cell is followed by itself. */
#include "read/snapshot/snapshot.h"

enum { AT_START, AT_END, AT_DUMP, MOMENTS };

typedef struct {
    uint64_t address; /* It reaches to the next cell's. */
    const tt_snapshot_segment *owner[MOMENTS];
    bool changed;
} cell;

typedef TT_VEC(cell) cell_list;

static int by_address(const void *a, const void *b)
{
    return TT_ORDER(((const cell *)a)->address, ((const cell *)b)->address);
}

static bool add_edges(cell_list *cells, const tt_snapshot_segment *segment)
{
    return TT_PUSH(*cells, (cell){.address = segment->address}) &&
           TT_PUSH(*cells, (cell){.address = segment->address + segment->size});
}

static bool cut_cells(const tt_snapshot_device *device, cell_list *cells)
{
    for (size_t i = 0; i < device->count + device->changes.len; i++)
        if (!add_edges(cells,
                       i < device->count ? &device->segments[i] : &device->changes.at[i - device->count].segment))
            return false;
    if (!cells->len)
        return true;
    qsort(cells->at, cells->len, sizeof *cells->at, by_address);
    size_t kept = 1;
    for (size_t i = 1; i < cells->len; i++)
        if (cells->at[i].address != cells->at[kept - 1].address)
            cells->at[kept++] = cells->at[i];
    cells->len = kept;
    return true;
}

static cell *cell_at(const cell_list *cells, uint64_t address)
{
    return bsearch(&(cell){.address = address}, cells->at, cells->len, sizeof *cells->at, by_address);
}

static bool is_same(const tt_snapshot_segment *a, const tt_snapshot_segment *b)
{
    if (!a || !b || (a->flags ^ b->flags) & TT_SITE_EXPANDABLE || a->stream != b->stream)
        return false;
    if (a->flags >= TT_SITE_PRIVATE && b->flags >= TT_SITE_PRIVATE && (a->flags ^ b->flags) >= TT_SITE_PRIVATE)
        return false;
    return a->flags & TT_SITE_EXPANDABLE || (a->address == b->address && a->size == b->size);
}

/* Adds the cell to the list, as a part of the last segment if the cell before it was. */
static bool extend(tt_snapshot_segments *list, const cell *c, unsigned moment)
{
    const tt_snapshot_segment *owner = c->owner[moment];
    tt_snapshot_segment part = *owner;
    part.address = c->address;
    part.size = c[1].address - c->address;
    if (!list->len)
        return TT_PUSH(*list, part);
    tt_snapshot_segment *last = &list->at[list->len - 1];
    if (last->address + last->size != c->address || !is_same(c[-1].owner[moment], owner) ||
        ((last->flags | owner->flags) & TT_SITE_POOL) == TT_SITE_POOL)
        return TT_PUSH(*list, part);
    last->size += part.size;
    last->flags |= owner->flags;
    return true;
}

static tt_status follow(tt_snapshot *s, tt_snapshot_device *device, const cell_list *cells)
{
    for (size_t i = 0; i < device->changes.len; i++) {
        const tt_segment_change *change = &device->changes.at[i];
        const tt_snapshot_segment *segment = &change->segment;
        cell *c = cell_at(cells, segment->address), *end = cell_at(cells, segment->address + segment->size);
        TT_TRY(tt_pickle_charge(&s->pickle, (size_t)(end - c), s->err));
        for (; c < end; c++) {
            if (!c->changed && !change->taken)
                c->owner[AT_START] = segment;
            c->owner[AT_END] = change->taken ? segment : NULL;
            c->changed = true;
        }
    }
    for (size_t i = 0; i < device->count; i++) {
        const tt_snapshot_segment *segment = &device->segments[i];
        cell *first = cell_at(cells, segment->address), *end = cell_at(cells, segment->address + segment->size);
        bool is_newer = false; /* A plain segment comes whole, so it cannot predate a change to any part of it. */
        for (const cell *c = first; c < end; c++)
            is_newer |= c->changed && !(segment->flags & TT_SITE_EXPANDABLE);
        for (cell *c = first; c < end; c++) {
            c->owner[AT_DUMP] = segment;
            if (!c->changed && !is_newer)
                c->owner[AT_START] = c->owner[AT_END] = segment;
        }
    }
    for (const cell *c = cells->at; c < TT_END(*cells); c++) {
        bool stays = is_same(c->owner[AT_END], c->owner[AT_DUMP]);
        TT_NEED((!c->owner[AT_START] || extend(&device->at_start, c, AT_START)) &&
                    (stays || !c->owner[AT_END] || extend(&device->gone, c, AT_END)) &&
                    (stays || !c->owner[AT_DUMP] || extend(&device->late, c, AT_DUMP)),
                s->err);
    }
    return TT_OK;
}

tt_status tt_snapshot_undo_segments(tt_snapshot *s, tt_snapshot_device *device)
{
    cell_list cells = {0};
    tt_status status = !cut_cells(device, &cells) ? tt_no_memory(s->err)
                       : cells.len                ? follow(s, device, &cells)
                                                  : TT_OK;
    free(cells.at);
    return status;
}
