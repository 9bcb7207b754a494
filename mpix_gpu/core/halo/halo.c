/* Making a halo, together with the other ranks, and ending it. */
#include "core/halo/halo.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/p2p/match.h"
#include "util/handle.h"

typedef struct creation {
    mg_queue *queue;
    mg_bootstrap bootstrap;
    mg_host_wait wait;
    mg_halo *halo;
} creation;

static int pause_for_ranks(void *context, uint32_t polls)
{
    (void)polls;
    creation *self = context;
    return mg_host_wait_for(self->queue, &self->wait, MG_ANY,
                            "waiting for the others to create a halo");
}

/* Ends a stage. This rank's own work in it does not count as waiting. */
static int agree(creation *self, int status)
{
    self->wait = mg_host_wait_begin();
    return mg_bootstrap_agree(&self->bootstrap, status);
}

static int check(mg_queue *queue, const mg_halo_spec *spec, mg_halo_pattern *pattern)
{
    if (queue->device->ops->is_capturing(queue->device))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "a halo cannot be made during a capture: run it once before");
    if (spec->fields < 1 || spec->fields > MG_MAX_FIELDS)
        return MG_FAIL(MPI_ERR_ARG, "nfields is %d, but must be from 1 to %d", spec->fields,
                       MG_MAX_FIELDS);
    pattern->fields = (uint32_t)spec->fields;
    MG_TRY(mg_datatype_cell(spec->cell, &pattern->cell));
    return spec->grid ? mg_grid_check(queue->comm, spec->grid) : MPI_SUCCESS;
}

static int check_size(const mg_halo_pattern *pattern)
{
    uint64_t owned = 0, ghosts = 0;
    for (uint32_t i = 0; i < pattern->link_count; i++) {
        owned += pattern->links[i].owned.bytes / pattern->cell.bytes;
        ghosts += pattern->links[i].ghosts.bytes / pattern->cell.bytes;
        const uint64_t most = mg_max(owned, ghosts);
        if (most > UINT32_MAX / pattern->fields ||
            most * pattern->fields > MG_LAYOUT_REACH / pattern->cell.bytes)
            return MG_FAIL(MPI_ERR_COUNT,
                           "the halo moves more than %" PRIu32
                           " cells each way, over all fields, or "
                           "more than memory can hold",
                           UINT32_MAX);
    }
    return MPI_SUCCESS;
}

static int make_pattern(creation *self, const mg_halo_spec *spec, mg_halo_pattern *pattern)
{
    MG_TRY(spec->grid ? mg_grid_pattern(&self->bootstrap, spec->grid, pattern)
                      : mg_indexed_pattern(self->queue->peers.config.size, spec->lists, pattern));
    return check_size(pattern);
}

static int allocate(mg_queue *queue, const mg_halo_spec *spec, mg_halo **made)
{
    mg_halo *halo = *made = calloc(1, sizeof *halo);
    if (!halo)
        return MG_NO_MEMORY();
    halo->queue = queue;
    LIST_INSERT_HEAD(&queue->halos, halo, link);
    MG_TRY(check(queue, spec, &halo->pattern));
    halo->fields = calloc(halo->pattern.fields, sizeof *halo->fields);
    halo->bounces = calloc(halo->pattern.fields, sizeof *halo->bounces);
    if (!halo->fields || !halo->bounces)
        return MG_NO_MEMORY();
    return mg_handle_create(MG_HANDLE_HALO, halo, &halo->handle);
}

/* All matches end before any error is returned, so that none is left for the next halo to find. */
static int match(mg_halo *halo)
{
    mg_queue *queue = halo->queue;
    mg_host_wait wait = mg_host_wait_begin();
    mg_pair *pair;
    bool matched;
    mg_mappings_make_room(&queue->peers.node.mappings);
    for (size_t at = 0; (pair = mg_halo_next_pair(halo, &at));)
        mg_matcher_begin(&queue->matcher, pair);
    mg_mailbox_wake(queue->peers.node.mailbox, MG_LINE_SERVICE);
    for (size_t at = 0; (pair = mg_halo_next_pair(halo, &at));)
        MG_TRY(mg_match_await(queue, pair, &wait));
    for (size_t at = 0; (pair = mg_halo_next_pair(halo, &at));)
        MG_TRY(mg_match_test(queue, pair, &matched));
    return MPI_SUCCESS;
}

static int run_stages(creation *self, const mg_halo_spec *spec, int status)
{
    MG_TRY(agree(self, status == MPI_SUCCESS ? allocate(self->queue, spec, &self->halo) : status));
    mg_halo *halo = self->halo;
    MG_TRY(mg_halo_pattern_compare_basics(&self->bootstrap, &halo->pattern, spec->grid != NULL));
    MG_TRY(agree(self, make_pattern(self, spec, &halo->pattern)));
    MG_TRY(agree(self, mg_halo_pattern_compare(&self->bootstrap, &halo->pattern)));
    MG_TRY(agree(self, mg_halo_create_pairs(halo)));
    status = match(halo);
    return agree(self, status == MPI_SUCCESS ? mg_halo_plan_gather(halo) : status);
}

static void destroy(mg_halo *halo)
{
    LIST_REMOVE(halo, link);
    if (halo->handle)
        mg_handle_destroy(halo->handle);
    for (uint32_t i = 0; halo->bounces && i < halo->pattern.fields; i++)
        mg_host_bounce_destroy(&halo->queue->bounces, &halo->bounces[i], false);
    for (mg_halo_device_request *each = SLIST_FIRST(&halo->issued), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        free(each);
    }
    mg_layout_table_drop(halo->layout_table);
    mg_halo_pattern_destroy(&halo->pattern);
    free(halo->link_pairs);
    free(halo->fields);
    free(halo->bounces);
    free(halo);
}

/* What cannot be given back now stays until the queue ends. */
static int retire(mg_halo *halo)
{
    mg_queue *queue = halo->queue;
    mg_pair *pair;
    for (size_t at = 0; (pair = mg_halo_next_pair(halo, &at));)
        MG_TRY(mg_matcher_retire(&queue->matcher, pair));
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++)
        MG_TRY(mg_table_retire(&queue->tables, halo->plans[flow].steps));
    MG_TRY(mg_table_retire(&queue->tables, halo->device_requests));
    MG_TRY(mg_table_retire(&queue->tables, halo->merger.table));
    return mg_table_retire(&queue->tables, halo->layouts);
}

int mg_halo_create(mg_queue *queue, const mg_halo_spec *spec, int status_so_far, mg_halo **halo)
{
    /* The other ranks notice such a failure by themselves. */
    MG_TRY(mg_queue_report_failure(queue));
    creation self = {.queue = queue};
    self.bootstrap = (mg_bootstrap){queue->comm, pause_for_ranks, &self, MPI_SUCCESS};
    const int status = run_stages(&self, spec, status_so_far);
    if (self.bootstrap.given_up) {
        mg_mailbox_give_up(queue->peers.node.mailbox);
        mg_health_fail(queue, mg_message());
    }
    if (status == MPI_SUCCESS) {
        self.halo->number = ++queue->halos_made;
        *halo = self.halo;
    } else if (self.halo) {
        retire(self.halo);
        destroy(self.halo);
    }
    return status;
}

int mg_halo_free(mg_halo *halo)
{
    int status = halo->queue->failure_reported ? MPI_SUCCESS : mg_halo_wait(halo);
    if (status == MPI_SUCCESS)
        status = retire(halo);
    destroy(halo);
    return status;
}

bool mg_halos_are_idle(const mg_queue *queue)
{
    const mg_halo *each;
    LIST_FOREACH (each, &queue->halos, link)
        if (each->active)
            return false;
    return true;
}

void mg_halos_destroy(mg_queue *queue)
{
    for (mg_halo *each = LIST_FIRST(&queue->halos), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        destroy(each);
    }
}
