/* The table of this rank's loans, and those of the peers' that it has mapped. */
#include "mpich/gpu/lending.h"

#include <stdlib.h>

#include "util/log.h"
#include "util/ranges.h"

enum { STAGING_BYTES = 32 << 20, STAGING_ALIGN = 256, REMEMBERED_USES = 128 };

typedef struct lent_allocation {
    mg_copier *copier; /* null if the entry is free */
    mg_allocation allocation;
    mg_region_name name;
    mg_region staging; /* if it is that, and not the program's */
    mg_ranges free_staging;
} lent_allocation;

typedef struct borrowed {
    uint64_t ids[MG_LENT_ALLOCATIONS];
    mg_mapping *mappings[MG_LENT_ALLOCATIONS]; /* null if the mapping has failed */
} borrowed;

typedef struct borrower {
    mg_copier *copier;
    mg_mappings mappings;
    mg_map lenders; /* from the lender's number plus 1 to its `borrowed` */
} borrower;

static lent_allocation lent[MG_LENT_ALLOCATIONS];
static mg_map borrowers; /* by their copiers */

/* ---- The lender ---- */

static void drop_if_freed(lent_allocation *entry)
{
    if (!entry->copier)
        return;
    mg_device *device = entry->copier->stream.device;
    if (mg_copier_is_alive(entry->copier) &&
        (entry->staging.address ||
         device->ops->identify(device, entry->allocation.start) == entry->allocation.id))
        return;
    mg_ranges_destroy(&entry->free_staging);
    *entry = (lent_allocation){0};
}

/* Returns null if there is none, or if `bytes` more of the program's memory would pass the limit.
 */
static lent_allocation *find_free_entry(const mg_copier *copier, uint64_t bytes)
{
    lent_allocation *found = NULL;
    uint32_t free_entries = 0;
    uint64_t total = bytes;
    for (lent_allocation *entry = lent; entry < lent + MG_LENT_ALLOCATIONS; entry++) {
        drop_if_freed(entry);
        total += entry->allocation.bytes;
        free_entries += !entry->copier;
        found = entry->copier ? found : entry;
    }
    /* The last entry is for a staging buffer. */
    return !bytes || (free_entries > 1 && total <= (uint64_t)copier->settings.max_lent << 20)
               ? found
               : NULL;
}

static void describe(const lent_allocation *entry, uint64_t offset, char *address, mg_loan *loan)
{
    static uint32_t turn;
    drop_if_freed(&lent[turn++ % MG_LENT_ALLOCATIONS]);
    for (int i = 0; i < MG_LENT_ALLOCATIONS; i++)
        loan->lent_ids[i] = lent[i].name.id;
    loan->remote = (mg_remote){entry->name, offset};
    loan->entry = (uint32_t)(entry - lent);
    loan->address = address;
    loan->staged_bytes = 0;
}

/* A mapping costs more than a copy, so it is not made for a buffer that is used once. An allocation
 * that could not be lent is tried again after as many uses as others have had in the meantime. */
static bool is_due(uint64_t id)
{
    enum { USES_BETWEEN_TRIES = 64 };
    static struct {
        uint64_t id, uses;
    } seen[REMEMBERED_USES];
    static uint32_t turn;
    for (int i = 0; i < REMEMBERED_USES; i++)
        if (seen[i].id == id)
            return seen[i].uses++ % USES_BETWEEN_TRIES == 0;
    seen[turn % REMEMBERED_USES].id = id;
    seen[turn++ % REMEMBERED_USES].uses = 0;
    return false;
}

static lent_allocation *find_or_add(mg_copier *copier, const mg_allocation *allocation)
{
    for (lent_allocation *entry = lent; entry < lent + MG_LENT_ALLOCATIONS; entry++)
        if (entry->copier == copier && entry->allocation.id == allocation->id)
            return entry;
    mg_remote remote;
    lent_allocation *entry =
        is_due(allocation->id) ? find_free_entry(copier, allocation->bytes) : NULL;
    if (!entry ||
        copier->stream.device->ops->export_buffer(copier->stream.device, allocation->start,
                                                  allocation->bytes, &remote) != MPI_SUCCESS)
        return NULL;
    *entry = (lent_allocation){copier, *allocation, .name = remote.region};
    return entry;
}

bool mg_lend_buffer(mg_copier *copier, const char *start, uint64_t bytes, mg_loan *loan)
{
    mg_location location;
    if (!copier->settings.ipc ||
        copier->stream.device->ops->locate(copier->stream.device, start, bytes, &location) !=
            MPI_SUCCESS ||
        !location.allocation.id)
        return false;
    const lent_allocation *entry = find_or_add(copier, &location.allocation);
    if (entry)
        describe(entry, (uint64_t)(start - location.allocation.start), location.address, loan);
    return entry != NULL;
}

static lent_allocation *find_staging(mg_copier *copier)
{
    for (lent_allocation *entry = lent; entry < lent + MG_LENT_ALLOCATIONS; entry++)
        if (entry->copier == copier && entry->staging.address)
            return entry;
    mg_region region;
    lent_allocation *entry = find_free_entry(copier, 0);
    if (!entry || copier->stream.device->ops->create(copier->stream.device,
                                                     copier->settings.ipc ? MG_MEMORY_DEVICE
                                                                          : MG_MEMORY_SHARED,
                                                     STAGING_BYTES, &region) != MPI_SUCCESS)
        return NULL;
    *entry = (lent_allocation){copier, .name = region.name, .staging = region};
    mg_ranges_give(&entry->free_staging, 0, STAGING_BYTES);
    return entry;
}

bool mg_lend_staging(mg_copier *copier, uint64_t least, uint64_t most, mg_loan *loan)
{
    lent_allocation *entry = find_staging(copier);
    uint64_t offset;
    for (uint64_t wanted = most; entry && wanted >= least; wanted /= 2) {
        const uint64_t bytes = mg_round_up(wanted, STAGING_ALIGN);
        if (mg_ranges_take(&entry->free_staging, bytes, &offset)) {
            describe(entry, offset, entry->staging.address + offset, loan);
            loan->staged_bytes = bytes;
            return true;
        }
    }
    return false;
}

void mg_loan_end(mg_loan *loan)
{
    lent_allocation *entry = &lent[loan->entry];
    if (loan->staged_bytes && entry->name.id == loan->remote.region.id)
        mg_ranges_give(&entry->free_staging, loan->remote.offset, loan->staged_bytes);
    loan->staged_bytes = 0;
}

/* ---- The borrower ---- */

/* Returns null without memory. A new value is all zero. */
static void *find_or_allocate(mg_map *map, uint64_t key, size_t bytes)
{
    const mg_value *known = mg_map_find(map, key);
    void *value = known ? known->pointer : calloc(1, bytes);
    if (known || !value || mg_map_add(map, key, (mg_value){.pointer = value}) == MPI_SUCCESS)
        return value;
    free(value);
    return NULL;
}

static borrower *find_borrower(mg_copier *copier)
{
    borrower *self = find_or_allocate(&borrowers, (uintptr_t)copier, sizeof *self);
    if (self && !self->copier)
        *self = (borrower){
            copier,
            .mappings = {copier->stream.device, .most = (uint64_t)copier->settings.max_mappings,
                         .most_deferred_bytes = (uint64_t)copier->settings.max_lent << 20}};
    return self;
}

static void drop_unlisted(borrower *self, borrowed *kept, const uint64_t lent_ids[])
{
    for (int i = 0; i < MG_LENT_ALLOCATIONS; i++)
        if (kept->ids[i] && kept->ids[i] != lent_ids[i]) {
            kept->ids[i] = 0;
            mg_mapping_release(&self->mappings, &kept->mappings[i]);
            /* Nothing is unmapped while a stream is busy. */
            mg_copy_stream_drain(&self->copier->stream);
            mg_mappings_make_room(&self->mappings);
        }
}

bool mg_borrow(mg_copier *copier, int lender, const mg_loan *loan, mg_mapping **mapping,
               char **address)
{
    if (lender == MG_OWN_LOAN) {
        *address = loan->address;
        return lent[loan->entry].copier == copier;
    }
    borrower *self = find_borrower(copier);
    borrowed *kept =
        self ? find_or_allocate(&self->lenders, (uint64_t)lender + 1, sizeof *kept) : NULL;
    if (!kept || !loan->remote.region.id)
        return false; /* NOLINT(clang-analyzer-unix.Malloc): the maps hold both */
    const bool is_programs = !loan->staged_bytes;
    drop_unlisted(self, kept, loan->lent_ids);
    if (!kept->ids[loan->entry]) {
        kept->ids[loan->entry] = loan->remote.region.id;
        if (mg_mapping_acquire(&self->mappings, lender, &loan->remote, is_programs,
                               &kept->mappings[loan->entry], address) != MPI_SUCCESS)
            mg_log(MG_LOG_INFO, "a plain call takes a slower way: %s", mg_message());
    }
    return kept->mappings[loan->entry] &&
           mg_mapping_acquire(&self->mappings, lender, &loan->remote, is_programs, mapping,
                              address) == MPI_SUCCESS;
}

void mg_borrow_end(mg_copier *copier, mg_mapping **mapping)
{
    const mg_value *self = mg_map_find(&borrowers, (uintptr_t)copier);
    if (self)
        mg_mapping_release(&((borrower *)self->pointer)->mappings, mapping);
}

/* The mappings of a context that has been reset have ended with it. */
void mg_borrow_end_all(void)
{
    static const uint64_t none[MG_LENT_ALLOCATIONS];
    const mg_value *each, *kept;
    for (size_t at = 0; (each = mg_map_next(&borrowers, &at));) {
        borrower *self = each->pointer;
        for (size_t lender = 0; (kept = mg_map_next(&self->lenders, &lender));)
            if (mg_copier_is_alive(self->copier))
                drop_unlisted(self, kept->pointer, none);
    }
}
