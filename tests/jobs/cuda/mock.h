/* What joins the mock driver, the mock CUPTI and the program that uses them. */
#ifndef TT_TESTS_MOCK_H
#define TT_TESTS_MOCK_H

#pragma GCC visibility push(default)
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <stdbool.h>

/* The device's side of CUPTI, which sets these when it is loaded. */
typedef struct {
    /* `times` points to the start and end in the record, if it has them. It is incomplete until that end. */
    void (*submit)(const void *record, size_t size, const void *times);
    /* Makes the record of a call that began at `start` and ends now. */
    void (*call)(CUpti_ActivityKind kind, CUpti_CallbackId id, uint64_t start, uint32_t correlation);
    void (*drop)(size_t records);
    void (*print_state)(void);
    /* A graph's node is made, or with an original copied. A node's handle points to its id. */
    void (*add_node)(uint64_t node, uint64_t original, CUgraphNodeType type);
    /* A call that never returns, whose record therefore stays incomplete. */
    void (*block)(void);
    /* A query of an event, which makes the record of a synchronisation too. */
    void (*poll)(bool is_ready, uint32_t correlation);
    /* For a graph that is captured now. It goes up when the kinds of calls come on again after being switched off. */
    unsigned (*epoch)(void);
} mock_hooks;

extern mock_hooks mock;

/* CUPTI's clock: far from ours, and faster, so that mixing them up shows. */
uint64_t mock_time(void);
void mock_set_date_back(void);
#define MOCK_TICKS_PER_US UINT64_C(3000)

/* mock_program's actions, for a Python that loads it as a library. */
void mock_act(const char *action, long number);

long mock_setting(const char *variable, long otherwise);
#pragma GCC visibility pop

#endif
