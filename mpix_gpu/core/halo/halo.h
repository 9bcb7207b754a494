/* A halo is a set of persistent pairs, whose steps lie in the stream's memory and name no field. So
 * a launch carries only the fields' addresses, however many neighbours there are. */
#ifndef MG_CORE_HALO_HALO_H
#define MG_CORE_HALO_HALO_H

#include "core/halo/merge.h"

enum mg_flow { MG_GATHER, MG_SCATTER, MG_FLOWS };

/* A link's pairs, by flow. They are null for no cells, and the same if both flows are as long. */
typedef struct mg_link_pairs {
    mg_pair *out[MG_FLOWS], *in[MG_FLOWS];
    mg_layout_ref sent[MG_FLOWS]; /* in all fields */
} mg_link_pairs;

typedef struct mg_flow_plan {
    mg_table *steps;                                /* null until it has been made */
    mg_launch_head heads[(MG_START | MG_WAIT) + 1]; /* by their actions */
} mg_flow_plan;

typedef struct mg_halo_device_request {
    SLIST_ENTRY(mg_halo_device_request) link;
    void *address;
    enum mg_flow flow;
    uint8_t reduction;
    char *fields[];
} mg_halo_device_request;

typedef struct mg_halo {
    mg_queue *queue;
    void *handle;
    LIST_ENTRY(mg_halo) link;
    uint32_t number; /* among the queue's, from 1 */

    mg_halo_pattern pattern; /* `layout` takes over its forms */
    mg_link_pairs *link_pairs;
    mg_layout_table *layout_table;
    mg_layout_ref owned, ghosts; /* of all links, in one field */
    mg_bounds range;             /* that holds both */
    mg_table *layouts;
    mg_flow_plan plans[MG_FLOWS];
    mg_merger merger;
    mg_table *device_requests;
    SLIST_HEAD(, mg_halo_device_request) issued; /* what each of those is for */
    mg_host_bounce *bounces;                     /* by field; one that was needed once is kept */

    /* From a start to its wait. */
    bool active;
    enum mg_flow flow;
    char **fields; /* for the stream */
} mg_halo;

/* The arguments that both kinds have. One of the two specs is null. */
typedef struct mg_halo_spec {
    const mg_grid_spec *grid;
    const mg_index_spec *lists;
    MPI_Datatype cell;
    int fields;
} mg_halo_spec;

/* Collective: if one rank fails, or has failed so far, all do. */
int mg_halo_create(mg_queue *queue, const mg_halo_spec *spec, int status_so_far, mg_halo **halo);
/* Its enqueued uses still complete. */
int mg_halo_free(mg_halo *halo);
/* Whether none is active. */
bool mg_halos_are_idle(const mg_queue *queue);
/* Those that the program has not freed. The matcher and the tables end with the queue. */
void mg_halos_destroy(mg_queue *queue);

/* Checks a call's arguments, and sets the flow, the fields and the merger. Enqueues nothing. */
int mg_halo_prepare(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op);
/* `op` is a scatter's. With `waits`, this is a start and its wait. */
int mg_halo_start(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op, bool waits);
/* Does nothing unless the halo is active. */
int mg_halo_wait(mg_halo *halo);

/* The two local stages of creation: before the pairs are matched, and after. */
int mg_halo_create_pairs(mg_halo *halo);
int mg_halo_plan_gather(mg_halo *halo);
/* Left to the first scatter, since it is costly and most halos have none. It may be tried again. */
int mg_halo_plan_scatter(mg_halo *halo);

/* At most two for each link. Returns their number. */
uint16_t mg_halo_list_steps(const mg_halo *halo, enum mg_flow flow, unsigned actions,
                            mg_step steps[]);

/* Each pair once. Start `cursor` at 0; null is the end. */
mg_pair *mg_halo_next_pair(const mg_halo *halo, size_t *cursor);

#endif
