#include "cxl/survey.h"

#include <stdlib.h>

#include "util/map.h"

enum { BATCH = 64 };

/* A partly written hold can be ignored, since its host has yet to check for conflicts. */
static bool counts(const mg_medium *medium, uint64_t at, const mg_hold *hold)
{
    const mg_pool_header *header = &medium->header;
    /* The state was read last, so it may belong to a later hold in this slot. Read the id again. */
    const uint64_t id_now =
        __atomic_load_n(&((mg_hold *)(medium->lines.base + at))->id, __ATOMIC_ACQUIRE);
    return mg_hold_state(hold) > MG_HOLD_FREE && mg_hold_state(hold) <= MG_HOLD_LINKED &&
           hold->check == mg_pool_check(header->identity, hold, 6) && hold->id &&
           hold->id == id_now && !hold->name[MG_POOL_NAME - 1] &&
           hold->page >= mg_first_page(header) &&
           (uint64_t)hold->page + hold->pages <= header->bytes / MG_POOL_PAGE;
}

static int add_seat(mg_survey *self, const mg_medium *medium, uint64_t seat)
{
    const uint64_t used = mg_seat_read_counters(medium, seat).used;
    if (self->count + used > self->room) {
        mg_survey_entry *grown = realloc(self->entries, 2 * (self->count + used) * sizeof *grown);
        if (!grown)
            return MG_NO_MEMORY();
        self->entries = grown;
        self->room = 2 * (self->count + used);
    }
    for (uint64_t first = 0; first < used; first += BATCH) {
        mg_hold holds[BATCH];
        const uint64_t count = used - first < BATCH ? used - first : BATCH;
        const uint64_t at = mg_hold_at(&medium->header, seat, first);
        mg_medium_read(medium, at, holds, count * sizeof *holds);
        for (uint64_t i = 0; i < count; i++)
            if (counts(medium, at + i * sizeof *holds, &holds[i]))
                self->entries[self->count++] =
                    (mg_survey_entry){holds[i], (uint32_t)seat, (uint32_t)(first + i)};
    }
    return MPI_SUCCESS;
}

static int drop_expired(mg_survey *self)
{
    mg_map living = {0};
    int status = MPI_SUCCESS;
    size_t kept = 0;
    for (const mg_survey_entry *each = self->entries; each < self->entries + self->count; each++)
        if (status == MPI_SUCCESS && mg_hold_state(&each->hold) == MG_HOLD_FIRM &&
            !mg_map_find(&living, each->hold.id))
            status = mg_map_add(&living, each->hold.id, (mg_value){0});
    for (const mg_survey_entry *each = self->entries; each < self->entries + self->count; each++)
        if (mg_hold_state(&each->hold) != MG_HOLD_LINKED ||
            mg_map_find(&living, mg_hold_holder(&each->hold)))
            self->entries[kept++] = *each;
    self->count = kept;
    mg_map_destroy(&living);
    return status;
}

static int by_place(const void *left, const void *right)
{
    const mg_hold *a = left, *b = right;
    return a->page != b->page ? (a->page > b->page) - (a->page < b->page)
                              : (a->id > b->id) - (a->id < b->id);
}

int mg_survey_take(mg_survey *self, const mg_medium *medium, uint64_t seat)
{
    self->count = 0;
    for (uint64_t each = 0; each < medium->header.hosts; each++)
        if (seat == MG_ALL_SEATS || seat == each)
            MG_TRY(add_seat(self, medium, each));
    if (!self->count)
        return MPI_SUCCESS;
    qsort(self->entries, self->count, sizeof *self->entries, by_place);
    return seat == MG_ALL_SEATS ? drop_expired(self) : MPI_SUCCESS;
}

void mg_survey_destroy(mg_survey *self)
{
    free(self->entries);
    *self = (mg_survey){0};
}

const mg_survey_entry *mg_survey_find(const mg_survey *self, const char *name)
{
    for (size_t i = 0; i < self->count; i++)
        if (mg_hold_state(&self->entries[i].hold) != MG_HOLD_TENTATIVE &&
            !strcmp(self->entries[i].hold.name, name))
            return &self->entries[i];
    return NULL;
}

uint64_t mg_survey_fit(const mg_survey *self, const mg_pool_header *header, uint64_t pages,
                       uint64_t *most)
{
    uint64_t start = mg_first_page(header);
    *most = 0;
    for (size_t i = 0; i <= self->count; i++) {
        const mg_hold *next = i < self->count ? &self->entries[i].hold : NULL;
        const uint64_t end = next ? next->page : header->bytes / MG_POOL_PAGE;
        if (end >= start && end - start >= pages)
            return start;
        *most = end > start && end - start > *most ? end - start : *most;
        if (next && next->page + next->pages > start)
            start = next->page + next->pages;
    }
    return 0;
}
