#include "model/content.h"

#include "torch/arguments.h"
#include "torch/serving.h"
#include "torch/traits.h"

enum { ONE_QUERY = 1, MANY_QUERIES };

static bool has_ops(const tt_step_content *c)
{
    return c->types[0] || c->types[1];
}

void tt_step_content_add(tt_step_content *whole, const tt_step_content *later)
{
    whole->given_kind = later->given_kind ? later->given_kind : whole->given_kind;
    if (!has_ops(later))
        return;
    whole->backward_passes +=
        later->backward_passes - (whole->last_pass == TT_BACKWARD_PASS && later->first_pass == TT_BACKWARD_PASS);
    whole->attends_one += later->attends_one;
    whole->attends_many += later->attends_many;
    whole->detaches += later->detaches + (whole->ends_detaching && later->begins_detaching);
    whole->first_pass = whole->first_pass ? whole->first_pass : later->first_pass;
    whole->last_pass = later->last_pass ? later->last_pass : whole->last_pass;
    whole->begins_detaching = has_ops(whole) ? whole->begins_detaching : later->begins_detaching;
    whole->ends_detaching = later->ends_detaching;
    whole->types[0] |= later->types[0];
    whole->types[1] |= later->types[1];
}

bool tt_content_reader_init(tt_content_reader *r, const tt_names *names)
{
    *r = (tt_content_reader){names, calloc(names->sites.items.len, sizeof *r->sites),
                             calloc(names->tracks.len + 1, sizeof *r->sequences)};
    return r->sites && r->sequences;
}

void tt_content_reader_free(tt_content_reader *r)
{
    free(r->sites);
    free(r->sequences);
}

/* Attention's queries, and its weights where it is written by hand, have a row for each position. */
static unsigned queries_of(const tt_names *names, uint32_t site, tt_str name)
{
    if (!tt_str_equal(name, TT_STR("aten::scaled_dot_product_attention")) &&
        !tt_str_equal(name, TT_STR("aten::_softmax")))
        return 0;
    tt_arguments arguments = tt_arguments_of(names, site);
    double rows = tt_argument_rank(&arguments, 0) >= 3 ? tt_argument_size(&arguments, 0, -2) : 0;
    tt_arguments_free(&arguments);
    return rows > 1 ? MANY_QUERIES : rows == 1 ? ONE_QUERY : 0;
}

void tt_content_learn_site(tt_content_reader *r, uint32_t id)
{
    const tt_site *site = tt_names_site(r->names, id);
    tt_str name = tt_names_string(r->names, site->type ? site->type : site->name);
    tt_str category = tt_names_string(r->names, site->category);
    tt_training_phase recorded = tt_recorded_phase(r->names, id), phase = recorded ? recorded : tt_phase_begun_by(name);
    r->sites[id] = (tt_site_content){
        .type_bit = (uint8_t)(tt_hash(name) >> 57),
        .pass = phase == TT_IN_BACKWARD  ? TT_BACKWARD_PASS
                : phase == TT_IN_FORWARD ? TT_FORWARD_PASS
                                         : TT_NO_PASS,
        .queries = (uint8_t)queries_of(r->names, id, name),
        .has_phase = recorded != TT_IN_NO_PHASE,
        .is_detach = tt_str_equal(name, TT_STR("aten::detach")) && phase != TT_IN_BACKWARD,
        .is_echo = tt_str_equal(name, TT_STR("detach")),
        .is_kind = tt_str_equal(category, TT_STR(TT_CATEGORY_STEP_KIND)),
        .is_amount = tt_str_equal(category, TT_STR(TT_CATEGORY_STEP_AMOUNT)),
        .is_served = tt_served_step_of(name).service != TT_SERVES_NOTHING,
        .is_known = true,
    };
}

/* A profiler's trace has no phases. There, sequence numbers move on when an autograd graph grows. */
static unsigned pass_by_sequence(tt_content_reader *r, const tt_step_content *c, const tt_event *op)
{
    uint64_t before = r->sequences[op->track], now = (uint64_t)op->value[TT_V_SEQUENCE] + 1;
    bool grows = before && before != now;
    r->sequences[op->track] = grows || c->last_pass != TT_BACKWARD_PASS ? 0 : now;
    return grows ? TT_FORWARD_PASS : TT_NO_PASS;
}

void tt_content_see_op(tt_content_reader *r, tt_step_content *c, const tt_event *op, bool is_outermost)
{
    const tt_site_content *site = tt_content_of_site(r, op->site);
    if (site->is_echo) /* Some releases have one inside each aten::detach. */
        return;
    unsigned pass = site->pass;
    if (!site->has_phase && !pass && is_outermost && tt_has_value(op, TT_V_SEQUENCE))
        pass = pass_by_sequence(r, c, op);
    if (TT_UNLIKELY(pass && pass != c->last_pass)) {
        c->backward_passes += pass == TT_BACKWARD_PASS;
        c->first_pass = c->first_pass ? c->first_pass : (uint8_t)pass;
        c->last_pass = (uint8_t)pass;
    }
    if (TT_UNLIKELY(site->is_detach)) {
        c->begins_detaching |= !has_ops(c);
        c->detaches += c->ends_detaching;
    }
    c->ends_detaching = site->is_detach;
    c->attends_one += site->queries == ONE_QUERY;
    c->attends_many += site->queries == MANY_QUERIES;
    c->types[site->type_bit / 64] |= UINT64_C(1) << site->type_bit % 64;
}

bool tt_has_step_labels(const tt_names *names)
{
    return tt_intern_find(&names->strings, TT_STR(TT_CATEGORY_STEP_KIND)) != TT_NONE ||
           tt_intern_find(&names->strings, TT_STR(TT_CATEGORY_STEP_AMOUNT)) != TT_NONE;
}
