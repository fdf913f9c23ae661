#include "torch/serving.h"
#include "core/attribute.h"

const char *const tt_service_names[TT_SERVICES] = {"", "", "idle", "prefill", "decode", "mixed"};

/* The number after `word`, or -1. */
static double number_after(const char *text, const char *word)
{
    const char *at = text ? strstr(text, word) : NULL;
    if (!at)
        return -1;
    at += strlen(word);
    at += strncmp(at, "sq", 2) == 0 ? 2 : 0;
    return *at >= '0' && *at <= '9' ? (double)strtoull(at, NULL, 10) : -1;
}

/* "execute_context_2(900)_generation_3(3)" has requests, and their tokens in brackets. In its detailed form a total
 * follows "execute_", and the brackets begin with "sq". */
static tt_served_step of_vllm(const char *name)
{
    double prompt = number_after(strstr(name, "_context_"), "("),
           generated = number_after(strstr(name, ")_generation_"), "(");
    if (prompt < 0 || generated < 0)
        return (tt_served_step){0};
    return (tt_served_step){prompt && generated ? TT_SERVES_MIXED
                            : prompt            ? TT_SERVES_PREFILL
                            : generated         ? TT_SERVES_DECODE
                                                : TT_SERVES_IDLE,
                            prompt + generated};
}

/* "step[DECODE bs=32]", "step[EXTEND bs=2 toks=900]". */
static tt_served_step of_sglang(tt_str name)
{
    double batch = number_after(name.at, " bs="), tokens = number_after(name.at, " toks=");
    if (batch < 0)
        return (tt_served_step){0};
    if (tt_str_starts(name, TT_STR("step[DECODE ")))
        return (tt_served_step){TT_SERVES_DECODE, batch};
    return (tt_served_step){tt_str_starts(name, TT_STR("step[EXTEND "))  ? TT_SERVES_PREFILL
                            : tt_str_starts(name, TT_STR("step[MIXED ")) ? TT_SERVES_MIXED
                            : tt_str_starts(name, TT_STR("step[IDLE "))  ? TT_SERVES_IDLE
                                                                         : TT_SERVES_OTHER,
                            tokens};
}

tt_served_step tt_served_step_of(tt_str name)
{
    if (tt_str_starts(name, TT_STR("execute_")))
        return of_vllm(name.at);
    return tt_str_starts(name, TT_STR("step[")) ? of_sglang(name) : (tt_served_step){0};
}

bool tt_add_served_name(tt_buf *out, tt_str name)
{
    tt_service service = tt_served_step_of(name).service;
    if (service && name.at[0] == 'e')
        tt_buf_printf(out, "execute_%s", tt_service_names[service]);
    else if (service)
        tt_buf_printf(out, "%.*s]", (int)strcspn(name.at, " "), name.at);
    return service;
}

/* Of the runtime, the driver or HIP, perhaps with a suffix. */
bool tt_is_graph_launch(tt_str name)
{
    return tt_str_starts(name, TT_STR("cudaGraphLaunch")) || tt_str_starts(name, TT_STR("cuGraphLaunch")) ||
           tt_str_starts(name, TT_STR("hipGraphLaunch"));
}

bool tt_has_served_steps(const tt_names *names)
{
    for (uint32_t site = 0; site < names->sites.items.len; site++)
        if (tt_served_step_of(tt_site_name(names, site)).service)
            return true;
    return false;
}

bool tt_has_graph_launches(const tt_names *names)
{
    for (uint32_t site = 0; site < names->sites.items.len; site++)
        if (tt_is_graph_launch(tt_site_name(names, site)))
            return true;
    return false;
}
