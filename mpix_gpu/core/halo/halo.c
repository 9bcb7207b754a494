/* Creates a halo, together with the other ranks, and ends it. */
#include "core/halo/halo.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/persistent/match.h"
#include "util/handle.h"

typedef struct creation {
    mg_halos *halos;
    mg_bootstrap bootstrap;
    mg_host_wait wait;
    mg_halo *halo;
} creation;

static int pause_for_ranks(void *context, uint32_t polls)
{
    (void)polls;
    creation *self = context;
    return mg_host_wait_for(self->halos->context, &self->wait, MG_ANY,
                            "waiting for the others to create a halo");
}

/* Ends a stage. This rank's own work in it does not count as waiting. */
static int agree(creation *self, int status)
{
    self->wait = mg_host_wait_begin();
    return mg_bootstrap_agree(&self->bootstrap, status);
}

static int check(mg_context *context, const mg_halo_spec *spec, mg_halo_pattern *pattern)
{
    if (context->device->ops->is_capturing(context->device))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "a halo cannot be made during a capture: run it once before");
    if (spec->fields < 1 || spec->fields > MG_MAX_FIELDS)
        return MG_FAIL(MPI_ERR_ARG, "nfields is %d, but must be from 1 to %d", spec->fields,
                       MG_MAX_FIELDS);
    pattern->fields = (uint32_t)spec->fields;
    MG_TRY(mg_datatype_cell(spec->cell, &pattern->cell));
    return spec->grid ? mg_grid_check(context->comm, spec->grid) : MPI_SUCCESS;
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
    MG_TRY(spec->grid
               ? mg_grid_pattern(&self->bootstrap, spec->grid, pattern)
               : mg_indexed_pattern(self->halos->context->peers.config.size, spec->lists, pattern));
    MG_TRY(check_size(pattern));
    return spec->grid ? mg_halo_pattern_join_remote(pattern,
                                                    self->halos->context->peers.config.local_index)
                      : MPI_SUCCESS;
}

static int allocate(mg_halos *halos, const mg_halo_spec *spec, mg_halo **made)
{
    mg_halo *halo = *made = calloc(1, sizeof *halo);
    if (!halo)
        return MG_NO_MEMORY();
    halo->halos = halos;
    halo->context = halos->context;
    LIST_INSERT_HEAD(&halos->all, halo, link);
    MG_TRY(check(halos->context, spec, &halo->pattern));
    halo->fields = calloc(halo->pattern.fields, sizeof *halo->fields);
    halo->bounces = calloc(halo->pattern.fields, sizeof *halo->bounces);
    if (!halo->fields || !halo->bounces)
        return MG_NO_MEMORY();
    return mg_handle_create(MG_HANDLE_HALO, halo, &halo->handle);
}

static int run_stages(creation *self, const mg_halo_spec *spec, int status)
{
    MG_TRY(agree(self, status == MPI_SUCCESS ? allocate(self->halos, spec, &self->halo) : status));
    mg_halo *halo = self->halo;
    MG_TRY(mg_halo_pattern_compare_basics(&self->bootstrap, &halo->pattern, spec->grid != NULL));
    MG_TRY(agree(self, make_pattern(self, spec, &halo->pattern)));
    MG_TRY(agree(self, mg_halo_pattern_compare(&self->bootstrap, &halo->pattern)));
    MG_TRY(agree(self, mg_halo_create_pairs(halo)));
    mg_matcher_begin(self->halos->matcher, halo->pair_count, halo->pairs);
    status = mg_match_wait(self->halos->matcher, halo->pair_count, halo->pairs);
    return agree(self, status == MPI_SUCCESS ? mg_halo_plan_gather(halo) : status);
}

static void destroy(mg_halo *halo)
{
    LIST_REMOVE(halo, link);
    if (halo->handle)
        mg_handle_destroy(halo->handle);
    for (uint32_t i = 0; halo->bounces && i < halo->pattern.fields; i++)
        mg_host_bounce_destroy(&halo->context->mem.bounces, &halo->bounces[i], false);
    for (mg_halo_device_request *each = SLIST_FIRST(&halo->issued), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        free(each);
    }
    mg_layout_table_drop(halo->layout_table);
    mg_halo_pattern_destroy(&halo->pattern);
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++)
        mg_plan_destroy(&halo->plans[flow]);
    free(halo->link_pairs);
    free((void *)halo->pairs);
    free(halo->fields);
    free(halo->bounces);
    free(halo);
}

/* What cannot be given back now stays until the queue ends. */
static int retire(mg_halo *halo)
{
    mg_context *context = halo->context;
    for (size_t i = 0; i < halo->pair_count; i++)
        MG_TRY(mg_matcher_retire(halo->halos->matcher, halo->pairs[i]));
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++)
        MG_TRY(mg_table_retire(&context->mem.tables, halo->plans[flow].table));
    MG_TRY(mg_table_retire(&context->mem.tables, halo->device_requests));
    MG_TRY(mg_table_retire(&context->mem.tables, halo->merger.table));
    return mg_table_retire(&context->mem.tables, halo->layouts);
}

int mg_halo_create(mg_halos *halos, const mg_halo_spec *spec, int status_so_far, mg_halo **halo)
{
    mg_context *context = halos->context;
    /* The other ranks notice such a failure by themselves. */
    MG_TRY(mg_health_report(context));
    creation self = {.halos = halos};
    self.bootstrap = (mg_bootstrap){context->comm, pause_for_ranks, &self, MPI_SUCCESS};
    const int status = run_stages(&self, spec, status_so_far);
    if (self.bootstrap.given_up) {
        mg_peers_give_up(&context->peers);
        mg_health_fail(context, mg_message());
    }
    if (status == MPI_SUCCESS) {
        self.halo->number = ++halos->made;
        *halo = self.halo;
    } else if (self.halo) {
        retire(self.halo);
        destroy(self.halo);
    }
    return status;
}

int mg_halo_free(mg_halo *halo)
{
    int status = halo->context->health.reported ? MPI_SUCCESS : mg_halo_wait(halo);
    MG_THEN(status, retire(halo));
    destroy(halo);
    return status;
}

size_t mg_halos_count(const mg_halos *halos, bool only_active)
{
    size_t count = 0;
    const mg_halo *each;
    LIST_FOREACH (each, &halos->all, link)
        count += each->active || !only_active;
    return count;
}

void mg_halos_destroy(mg_halos *halos)
{
    for (mg_halo *each = LIST_FIRST(&halos->all), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        destroy(each);
    }
}
