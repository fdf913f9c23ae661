#include "adapters/python/places.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "adapters/torch/host.h"
#include "adapters/torch/memo.h"

enum { MOST_RULES = 64, MOST_FRAMES = 512, MOST_PLACES = 100000 };

static struct {
    char *part;
    tt_code_rank rank;
} rules[MOST_RULES];
static _Atomic size_t rule_count;
static void *(*_Atomic find_own_thread)(void);
static tt_memo ranks, allocators, samples;

bool tt_places_add_rule(const char *part, tt_code_rank rank)
{
    if (rule_count == MOST_RULES || !(rules[rule_count].part = strdup(part)))
        return false;
    rules[rule_count].rank = rank;
    rule_count++;
    return true;
}

void tt_places_enable(void *(*own_thread)(void))
{
    find_own_thread = own_thread;
}

tt_frame_walk tt_places_own_stack(void)
{
    void *(*own_thread)(void) = find_own_thread;
    return tt_frames_begin(own_thread ? (uintptr_t)own_thread() : 0, false);
}

tt_code_rank tt_places_rank_file(const char *file)
{
    for (size_t i = 0; i < rule_count; i++) {
        const char *part = rules[i].part;
        if (*part == '^' ? tt_str_starts(tt_cstr(file), tt_cstr(part + 1)) : strstr(file, part) != NULL)
            return rules[i].rank;
    }
    return TT_CODE_USER;
}

static tt_code_rank rank_of(const tt_frame_walk *frame)
{
    uint32_t rank = tt_memo_get(&ranks, frame->code_key);
    if (TT_LIKELY(rank))
        return rank;
    tt_buf file = {0};
    if (tt_frames_text(frame, frame->file, &file))
        rank = tt_memo_put(&ranks, frame->code_key, tt_places_rank_file(file.at));
    free(file.at);
    return rank ? rank : TT_CODE_MACHINERY;
}

/* Goes on from the frame that `walk` has reached, and leaves it at the innermost of the best rank. */
static tt_code_rank find_best(tt_frame_walk *walk)
{
    tt_code_rank best = rank_of(walk);
    tt_frame_walk outer = *walk;
    for (int depth = 0; best != TT_CODE_USER && depth < MOST_FRAMES && tt_frames_step(&outer); depth++) {
        tt_code_rank rank = rank_of(&outer);
        if (rank > best) {
            best = rank;
            *walk = outer;
        }
    }
    return best;
}

static uint64_t key_of(const tt_frame_walk *frame)
{
    return tt_mix(frame->code_key, (uint64_t)frame->instruction);
}

typedef struct {
    tt_buf file, function;
    char line[16];
} place;

static bool read_place(const tt_frame_walk *frame, place *out)
{
    int line = tt_frames_line(frame);
    snprintf(out->line, sizeof out->line, "%d", line);
    return line && tt_frames_text(frame, frame->file, &out->file) &&
           tt_frames_text(frame, frame->function, &out->function);
}

static void free_place(place *p)
{
    free(p->file.at);
    free(p->function.at);
}

static tt_name define_allocator(int device, uint64_t stream, unsigned flags, const tt_frame_walk *frame)
{
    char name[24] = "cpu", number[24];
    tt_attribute attributes[6];
    size_t count = 0;
    place p = {0};
    if (frame && read_place(frame, &p)) {
        attributes[count++] = (tt_attribute){"file", p.file.at, NULL};
        attributes[count++] = (tt_attribute){"line", NULL, p.line};
        attributes[count++] = (tt_attribute){"function", p.function.at, NULL};
    }
    if (device != TT_CPU) {
        snprintf(name, sizeof name, "cuda:%d", device);
        snprintf(number, sizeof number, "%" PRIu64, stream);
        attributes[count++] = (tt_attribute){"stream", NULL, number};
    }
    if (flags & TT_EXPANDABLE)
        attributes[count++] = (tt_attribute){"expandable", NULL, "true"};
    if (flags & TT_EARLIER)
        attributes[count++] = (tt_attribute){"earlier", NULL, "true"};
    tt_name defined =
        tt_define(&(tt_name_opts){.name = name, .device = name, .attributes = attributes, .attribute_count = count});
    free_place(&p);
    return defined;
}

tt_name tt_places_allocator(int device, uint64_t stream, unsigned flags)
{
    uint64_t key = tt_mix(stream, (uint64_t)device << 56 | (uint64_t)(flags & (TT_EXPANDABLE | TT_EARLIER)) << 48);
    tt_frame_walk frame;
    bool placed = false;
    if (flags & TT_AT_THIS_LINE) {
        frame = tt_places_own_stack();
        placed = tt_frames_step(&frame) && find_best(&frame) != TT_CODE_MACHINERY;
    }
    uint64_t placed_key = placed ? tt_mix(key, key_of(&frame)) : key;
    uint32_t known = tt_memo_get(&allocators, placed_key);
    if (TT_UNLIKELY(!known) && placed && tt_memo_count(&allocators) >= MOST_PLACES) {
        static atomic_flag has_told = ATOMIC_FLAG_INIT;
        if (!atomic_flag_test_and_set(&has_told))
            tt_notice("places", "memory has been taken at 100,000 places in the code; new ones get no line");
        placed = false;
        placed_key = key;
        known = tt_memo_get(&allocators, key);
    }
    return (tt_name){known ? known
                           : tt_memo_put(&allocators, placed_key,
                                         define_allocator(device, stream, flags, placed ? &frame : NULL).id)};
}

static tt_name define_sample(const tt_frame_walk *frame, const tt_frame_walk *innermost)
{
    place p = {0}, inner = {0};
    tt_buf name = {0};
    tt_name defined = {0};
    bool is_deeper = innermost->frame != frame->frame;
    if (read_place(frame, &p) && (!is_deeper || read_place(innermost, &inner))) {
        const tt_attribute attributes[] = {{"file", p.file.at, NULL},
                                           {"line", NULL, p.line},
                                           {"function", p.function.at, NULL},
                                           {"innermost_file", inner.file.at, NULL},
                                           {"innermost_function", inner.function.at, NULL}};
        const char *slash = strrchr(p.file.at, '/');
        tt_buf_printf(&name, "%s:%s", slash ? slash + 1 : p.file.at, p.line);
        defined = tt_define(&(tt_name_opts){
            .name = name.at, .category = "python", .attributes = attributes, .attribute_count = is_deeper ? 5 : 3});
    }
    free(name.at);
    free_place(&p);
    free_place(&inner);
    return defined;
}

tt_name tt_places_sample(uintptr_t thread, tt_code_rank least)
{
    tt_frame_walk innermost = tt_frames_begin(thread, true);
    if (!tt_frames_step(&innermost))
        return (tt_name){0};
    tt_frame_walk frame = innermost;
    if (find_best(&frame) < least)
        return (tt_name){0};
    uint64_t key = tt_mix(key_of(&frame), innermost.frame == frame.frame ? 0 : innermost.code_key);
    uint32_t known = tt_memo_get(&samples, key);
    if (known || tt_memo_count(&samples) >= MOST_PLACES)
        return (tt_name){known};
    /* A frame that was left while it was being read could give another's line. */
    tt_name name = define_sample(&frame, &innermost);
    tt_frame_walk again = {.foreign = true, .next = frame.frame};
    return tt_frames_step(&again) && again.code_key == frame.code_key ? (tt_name){tt_memo_put(&samples, key, name.id)}
                                                                      : (tt_name){0};
}
