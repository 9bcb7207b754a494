/* A plan is a list of messages that start together and are waited for together. Every start and
 * every wait of a message runs through one, whether it is of requests, of a halo or of a
 * collective.
 *
 * A plan of persistent pairs can be kept. It then makes its launches once, and a run only hands
 * them to the stream. If it is stored too, its steps lie in device memory, so that one launch has
 * room for all. */
#pragma once

#include "core/plan/copy_engine.h"

typedef struct mg_plan_entry {
    mg_step step;  /* if it has actions, they hold in the place of the run's, and its transport has
                      been told */
    mg_pair *pair; /* null for a direct call */
} mg_plan_entry;

typedef struct mg_plan {
    mg_context *context;
    mg_side_streams *side_streams; /* null if no entry can use one */
    mg_plan_entry *entries;
    uint32_t count;
    uint64_t serial;       /* for its launch's head, if entries are deferred starts */
    uint64_t mapped_bytes; /* of the pairs on that route */
    const mg_counted
        *counted; /* null unless the stream works out the lengths of its direct calls */
    bool is_kept;
    /* Whether any entry does so. */
    bool has_wait_flags, uses_copy_engine, uses_network;

    /* By their actions: null until the first such run. */
    struct mg_plan_launches {
        mg_launch *all;
        uint32_t count;
    } launches[(MG_START | MG_WAIT) + 1];
    /* Of a stored plan: its steps, and the arrays for the steps that have a layout but no buffer.
     */
    mg_table *table;
    char *const *fields;
    uint32_t field_count;
    mg_plan_entry few[2]; /* last, and not cleared */
} mg_plan;

/* Makes room for so many entries. mg_plan_destroy must follow, whatever the result. */
int mg_plan_init(mg_plan *plan, mg_context *context, mg_side_streams *side_streams, size_t room);
/* A pair must be matched, and outlive the plan's runs. */
void mg_plan_add(mg_plan *plan, const mg_step *step, mg_pair *pair);
/* Keeps and stores a complete plan. Each run reads the addresses in `fields` anew. */
int mg_plan_store(mg_plan *plan, char *const fields[], uint32_t field_count);
/* The owner retires the table. Does nothing to a plan that is all zero. */
void mg_plan_destroy(mg_plan *plan);

/* `actions` is MG_START, MG_WAIT or both. After an error, part of the work may be in the stream. */
int mg_plan_run(mg_plan *plan, unsigned actions);
/* Tells the transports of these actions. A run does so itself; a kernel's device requests cannot.
 */
void mg_plan_expect(const mg_plan *plan, unsigned actions, bool captured);
