/* A halo is a set of persistent pairs, with stored plans. The steps name no field, so a launch
 * carries only the fields' addresses, however many neighbours there are. */
#pragma once

#include "core/context/order_check.h"
#include "core/halo/merge.h"
#include "core/halo/spec.h"
#include "core/persistent/matcher.h"
#include "core/plan/plan.h"

enum mg_flow { MG_GATHER, MG_SCATTER, MG_FLOWS };

/* The cells that a rank sends, or receives into, in a flow. */
static inline enum mg_ownership mg_ownership_in(enum mg_flow flow, bool sends)
{
    return sends == (flow == MG_GATHER) ? MG_OWNED : MG_GHOSTS;
}

/* A queue's state for halos. */
typedef struct mg_halos {
    mg_context *context;
    mg_matcher *matcher;
    mg_order *order;
    LIST_HEAD(, mg_halo) all;
    uint32_t made;
    uint32_t groups; /* that have been given out, as in mg_pair_usage */
} mg_halos;

/* A link's pairs, by flow. They are null for no cells, and the same if both flows are as long. */
typedef struct mg_link_pairs {
    mg_pair *out[MG_FLOWS], *in[MG_FLOWS];
} mg_link_pairs;

/* A plan for one flow and one choice of the fields that are left out. */
typedef struct mg_halo_plan {
    SLIST_ENTRY(mg_halo_plan) link;
    enum mg_flow flow;
    mg_plan plan;
    mg_table *layouts, *padding;
    uint16_t present[]; /* as in the halo */
} mg_halo_plan;

typedef struct mg_halo_device_request {
    SLIST_ENTRY(mg_halo_device_request) link;
    void *address;
    const mg_halo_plan *plan;
    uint8_t reduction;
    char *fields[];
} mg_halo_device_request;

typedef struct mg_halo {
    mg_halos *halos;
    mg_context *context;
    void *handle;
    LIST_ENTRY(mg_halo) link;
    uint32_t number; /* among the queue's, from 1 */

    mg_halo_pattern pattern;
    mg_link_pairs *link_pairs;
    mg_pair **pairs; /* each once */
    size_t pair_count;
    SLIST_HEAD(, mg_halo_plan) plans;
    mg_map plans_by_hash;
    mg_merger merger;
    mg_table *device_requests;
    SLIST_HEAD(, mg_halo_device_request) issued; /* what each of those is for */
    mg_host_bounce *bounces;                     /* by field; one that was needed once is kept */

    /* From a start to its wait. */
    bool active;
    mg_halo_plan *plan;
    uint16_t *present; /* by set: how many of its fields are not left out */
    char **fields;     /* for the stream; in each set, those that are left out come last */
} mg_halo;

/* Collective: if one rank fails, or has failed so far, all do. */
int mg_halo_create(mg_halos *halos, const mg_halo_spec *spec, int status_so_far, mg_halo **halo);
/* Its enqueued uses still complete. */
int mg_halo_free(mg_halo *halo);
size_t mg_halos_count(const mg_halos *halos, bool only_active);
/* Ends those that the program has not freed. The matcher and the tables end with the queue. */
void mg_halos_destroy(mg_halos *halos);

/* `op` is a scatter's. With `waits`, this is a start and its wait. */
int mg_halo_start(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op, bool waits);
/* Does nothing unless the halo is active. */
int mg_halo_wait(mg_halo *halo);

/* The same arguments give the same device request. All end with the halo. */
int mg_halo_get_device(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op,
                       void **device_request);

/* A local stage of creation. */
int mg_halo_create_pairs(mg_halo *halo);
/* Sets `plan` to the one for that flow and `present`. Each is made at its first use, since that is
 * costly and most halos need only one. It may be tried again. */
int mg_halo_choose_plan(mg_halo *halo, enum mg_flow flow);
