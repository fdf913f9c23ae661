#include "read/listing.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "read/copies.h"

enum { MAX_FOLDER_DEPTH = 8 };

typedef TT_VEC(char *) path_list;

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* In natural order, so that rank 2 comes before rank 10. */
static tt_status list_folder(const char *folder, path_list *paths, tt_error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return tt_fail(err, TT_SYSTEM, "%s: cannot list the folder: %s", folder, strerror(errno));
    bool ok = TT_RESERVE(*paths, (size_t)count);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        ok = ok && asprintf(&paths->at[paths->len], "%s%s%s", folder, slash, entries[i]->d_name) >= 0;
        paths->len += ok;
        free(entries[i]);
    }
    free(entries);
    TT_NEED(ok, err);
    return TT_OK;
}

const char *tt_base_name(const char *path)
{
    const char *name = path;
    for (const char *at = path; *at; at++)
        if (at[0] == '/' && at[1] && at[1] != '/')
            name = at + 1;
    return name;
}

/* The plain file if it is there, else a compressed one. */
static const char *find_file(const path_list *paths, const char *name)
{
    static const char *const endings[] = {"", ".gz", ".bz2", ".zst"};
    for (size_t e = 0; e < TT_COUNT(endings); e++)
        for (size_t i = 0; i < paths->len; i++) {
            const char *base = tt_base_name(paths->at[i]);
            if (strncmp(base, name, strlen(name)) == 0 && strcmp(base + strlen(name), endings[e]) == 0)
                return paths->at[i];
        }
    return NULL;
}

typedef struct {
    tt_listing *out;
    tt_map seen; /* Files and folders, by inode and device. */
    size_t given;
} lister;

static tt_status add(lister *l, const char *path, unsigned depth, bool is_passed, tt_error *err)
{
    TT_NEED(TT_PUSH(*l->out, (tt_listed){.in_folder = depth > 0, .is_passed = is_passed, .given = l->given}), err);
    TT_NEED(l->out->at[l->out->len - 1].path = strdup(path), err);
    return TT_OK;
}

static tt_status list_path(lister *l, const char *path, unsigned depth, tt_error *err);

static tt_status list_members(lister *l, const char *folder, const path_list *paths, unsigned depth, tt_error *err)
{
    const char *experiment[2] = {find_file(paths, "alloc.output"), find_file(paths, "mem-iter.output")};
    if (!experiment[0] && !experiment[1]) {
        for (size_t i = 0; i < paths->len; i++)
            TT_TRY(list_path(l, paths->at[i], depth + 1, err));
        return TT_OK;
    }
    TT_TRY(add(l, folder, depth, false, err));
    for (size_t i = 0; i < 2; i++)
        TT_NEED(!experiment[i] || (l->out->at[l->out->len - 1].experiment[i] = strdup(experiment[i])), err);
    return TT_OK;
}

static tt_status list_path(lister *l, const char *path, unsigned depth, tt_error *err)
{
    struct stat about;
    bool exists = strcmp(path, "-") != 0 && stat(path, &about) == 0;
    if (depth && (!exists || (!S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode)) || depth > MAX_FOLDER_DEPTH ||
                  tt_map_get(&l->seen, about.st_ino, (uint32_t)about.st_dev) != TT_NONE))
        return add(l, path, depth, true, err);
    TT_NEED(!exists || tt_map_put(&l->seen, about.st_ino, (uint32_t)about.st_dev, 0), err);
    if (!exists || !S_ISDIR(about.st_mode)) {
        TT_TRY(add(l, path, depth, false, err));
        l->out->at[l->out->len - 1].is_stream = exists ? !S_ISREG(about.st_mode) : strcmp(path, "-") == 0;
        return TT_OK;
    }
    path_list paths = {0};
    tt_status status = list_folder(path, &paths, err);
    if (status == TT_OK)
        status = list_members(l, path, &paths, depth, err);
    for (size_t i = 0; i < paths.len; i++)
        free(paths.at[i]);
    free(paths.at);
    return status;
}

tt_status tt_list(const char *const *paths, size_t count, tt_listing *out, tt_error *err)
{
    if (!count)
        return tt_fail(err, TT_BAD_ARGUMENT, "no input was named");
    lister l = {.out = out};
    tt_status status = TT_OK;
    for (; l.given < count && status == TT_OK; l.given++) {
        size_t first = out->len;
        status = list_path(&l, paths[l.given], 0, err);
        if (status == TT_OK && out->len > first)
            status = tt_pass_over_copies(out->at + first, out->len - first, err);
    }
    tt_map_free(&l.seen);
    return status;
}

size_t tt_count_originals(const tt_listing *listing)
{
    size_t count = 0;
    for (size_t i = 0; i < listing->len; i++)
        count += !listing->at[i].copy;
    return count;
}

void tt_note_copies(const tt_listing *listing, tt_notes *notes)
{
    static const char *const words[] = {
        [TT_EARLIER_RUN] = "of earlier runs", [TT_COPY_OF_RUN] = "copied or exported from a trace"};
    for (tt_copy_kind kind = TT_EARLIER_RUN; kind <= TT_COPY_OF_RUN; kind++) {
        const char *first = NULL;
        size_t count = 0;
        for (const tt_listed *entry = listing->at; entry < TT_END(*listing); entry++)
            if (entry->copy == kind && !count++)
                first = entry->path;
        if (count)
            tt_note(notes, TT_NOTE_LEFT_OUT, "passed over %zu file%s %s, starting with %s; name one to read it", count,
                    tt_plural(count), words[kind], first);
    }
}

void tt_listing_free(tt_listing *listing)
{
    for (tt_listed *entry = listing->at; entry < TT_END(*listing); entry++) {
        free(entry->path);
        free(entry->experiment[0]);
        free(entry->experiment[1]);
    }
    free(listing->at);
}
