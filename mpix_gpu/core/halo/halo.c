/* Creates a halo, together with the other ranks, and ends it. */
#include "core/halo/halo.h"

#include <stdlib.h>

#include "core/halo/compare.h"
#include "core/persistent/match.h"
#include "util/handle.h"

typedef struct creation {
    mg_halos *halos;
    mg_bootstrap bootstrap;
    mg_host_wait wait;
    mg_halo *halo;
    mg_cell cell; /* of a grid or of index lists */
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

static int check(creation *self, const mg_halo_spec *spec)
{
    const mg_context *context = self->halos->context;
    const bool has_cell = spec->kind < MG_HALO_OF_PIECES;
    if (context->device->ops->is_capturing(context->device))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "a halo cannot be made during a capture: run it once before");
    if (spec->fields < has_cell || spec->fields > MG_MAX_FIELDS)
        return MG_FAIL(MPI_ERR_ARG, "nfields is %d, but must be from %d to %d", spec->fields,
                       has_cell, MG_MAX_FIELDS);
    if (has_cell)
        MG_TRY(mg_datatype_cell(spec->cell, &self->cell));
    return spec->kind == MG_GRID_HALO ? mg_grid_check(context->comm, &spec->grid) : MPI_SUCCESS;
}

static int allocate(creation *self, const mg_halo_spec *spec)
{
    mg_halo *halo = self->halo = calloc(1, sizeof *halo);
    if (!halo)
        return MG_NO_MEMORY();
    halo->halos = self->halos;
    halo->context = self->halos->context;
    LIST_INSERT_HEAD(&self->halos->all, halo, link);
    MG_TRY(check(self, spec));
    halo->pattern.fields = (uint32_t)spec->fields;
    halo->fields = calloc(halo->pattern.fields + 1, sizeof *halo->fields);
    halo->bounces = calloc(halo->pattern.fields + 1, sizeof *halo->bounces);
    if (!halo->fields || !halo->bounces)
        return MG_NO_MEMORY();
    halo->fields[spec->fields] = mg_pointer(MG_ADDRESS_FIELD_START);
    return mg_handle_create(MG_HANDLE_HALO, halo, &halo->handle);
}

static int describe(creation *self, const mg_halo_spec *spec, mg_halo_pattern *pattern)
{
    const mg_context *context = self->halos->context;
    switch (spec->kind) {
    case MG_GRID_HALO:
        return mg_grid_pattern(&self->bootstrap, &context->peers.config, &spec->grid, self->cell,
                               pattern);
    case MG_INDEXED_HALO:
        return mg_indexed_pattern(context->peers.config.size, &spec->lists, self->cell, pattern);
    case MG_HALO_OF_PIECES:
        return mg_pattern_of_pieces(context, &spec->pieces, pattern);
    default:
        return mg_joined_pattern(&spec->join, pattern);
    }
}

static int make_pattern(creation *self, const mg_halo_spec *spec, mg_halo *halo)
{
    MG_TRY(describe(self, spec, &halo->pattern));
    MG_TRY(mg_halo_pattern_complete(&halo->pattern));
    if (!(halo->present = calloc(halo->pattern.set_count + 1, sizeof *halo->present)))
        return MG_NO_MEMORY();
    for (uint32_t set = 0; set < halo->pattern.set_count; set++)
        halo->present[set] = (uint16_t)halo->pattern.sets[set].count;
    return MPI_SUCCESS;
}

static int run_stages(creation *self, const mg_halo_spec *spec, int status)
{
    MG_TRY(agree(self, status == MPI_SUCCESS ? allocate(self, spec) : status));
    mg_halo *halo = self->halo;
    MG_TRY(mg_halo_compare_basics(&self->bootstrap, spec, self->cell));
    MG_TRY(agree(self, make_pattern(self, spec, halo)));
    MG_TRY(agree(self, mg_halo_compare_patterns(&self->bootstrap, spec->kind, &halo->pattern)));
    MG_TRY(agree(self, mg_halo_create_pairs(halo)));
    mg_matcher_begin(self->halos->matcher, halo->pair_count, halo->pairs);
    status = mg_match_wait(self->halos->matcher, halo->pair_count, halo->pairs);
    return agree(self, status == MPI_SUCCESS ? mg_halo_choose_plan(halo, MG_GATHER) : status);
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
    for (mg_halo_plan *each = SLIST_FIRST(&halo->plans), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        mg_plan_destroy(&each->plan);
        free(each);
    }
    mg_map_destroy(&halo->plans_by_hash);
    mg_halo_pattern_destroy(&halo->pattern);
    free(halo->present);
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
    const mg_halo_plan *each;
    SLIST_FOREACH (each, &halo->plans, link) {
        MG_TRY(mg_table_retire(&context->mem.tables, each->plan.table));
        MG_TRY(mg_table_retire(&context->mem.tables, each->layouts));
        MG_TRY(mg_table_retire(&context->mem.tables, each->padding));
    }
    MG_TRY(mg_table_retire(&context->mem.tables, halo->device_requests));
    return mg_table_retire(&context->mem.tables, halo->merger.table);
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
