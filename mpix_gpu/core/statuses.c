#include "core/statuses.h"

#include <stdlib.h>

#include "device/protocol/packet.h"

enum { PAGE_RECORDS = 4096, RECORD_BYTES = MG_NOTE_WORDS * sizeof(uint64_t) };

struct mg_status_entry {
    MPI_Status *status;
    mg_envelope envelope;
    uint32_t ticket; /* 0 if the envelope is known */
};

void mg_statuses_init(mg_statuses *statuses, mg_device *device, uint32_t last_ticket)
{
    *statuses = (mg_statuses){.device = device, .tickets = last_ticket};
}

void mg_statuses_destroy(mg_statuses *statuses)
{
    for (size_t i = 0; i < statuses->page_count; i++)
        statuses->device->ops->release(statuses->device, &statuses->pages[i]);
    free(statuses->pages);
    free(statuses->entries);
    mg_map_destroy(&statuses->index);
}

static int find_entry(mg_statuses *statuses, MPI_Status *status, size_t *at)
{
    const mg_value *known = mg_map_find(&statuses->index, (uintptr_t)status);
    if (known) {
        *at = known->number;
        return MPI_SUCCESS;
    }
    if (statuses->count == statuses->size) {
        const size_t size = 2 * statuses->size + 64;
        struct mg_status_entry *grown = realloc(statuses->entries, size * sizeof *grown);
        if (!grown)
            return MG_NO_MEMORY();
        statuses->entries = grown;
        statuses->size = size;
    }
    MG_TRY(mg_map_add(&statuses->index, (uintptr_t)status, (mg_value){.number = statuses->count}));
    *at = statuses->count++;
    statuses->entries[*at] = (struct mg_status_entry){status, MG_EMPTY_ENVELOPE, 0};
    return MPI_SUCCESS;
}

int mg_statuses_promise(mg_statuses *statuses, MPI_Status *status, mg_envelope envelope)
{
    size_t at;
    MG_TRY(find_entry(statuses, status, &at));
    statuses->entries[at] = (struct mg_status_entry){status, envelope, 0};
    return MPI_SUCCESS;
}

static int add_page(mg_statuses *statuses)
{
    mg_region *pages = realloc(statuses->pages, (statuses->page_count + 1) * sizeof *pages);
    if (!pages)
        return MG_NO_MEMORY();
    statuses->pages = pages;
    MG_TRY(statuses->device->ops->create(statuses->device, MG_MEMORY_SHARED,
                                         (uint64_t)PAGE_RECORDS * RECORD_BYTES,
                                         &pages[statuses->page_count]));
    statuses->page_count++;
    return MPI_SUCCESS;
}

int mg_statuses_expect(mg_statuses *statuses, MPI_Status *status, mg_posting *posting)
{
    size_t at;
    MG_TRY(find_entry(statuses, status, &at));
    while (statuses->page_count <= at / PAGE_RECORDS)
        MG_TRY(add_page(statuses));
    statuses->tickets = statuses->tickets % UINT32_MAX + 1;
    posting->ticket = statuses->entries[at].ticket = statuses->tickets;
    posting->record =
        (uint64_t *)(statuses->pages[at / PAGE_RECORDS].address + at % PAGE_RECORDS * RECORD_BYTES);
    return MPI_SUCCESS;
}

void mg_status_write(MPI_Status *status, mg_envelope envelope, int error)
{
    status->MPI_SOURCE = envelope.source;
    status->MPI_TAG = envelope.tag;
    status->MPI_ERROR = error;
    MPI_Status_set_cancelled(status, 0);
    MPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)envelope.bytes);
}

static int read_record(const mg_statuses *statuses, size_t at, mg_envelope *envelope)
{
    const char *record = statuses->pages[at / PAGE_RECORDS].host + at % PAGE_RECORDS * RECORD_BYTES;
    mg_note note;
    if (!mg_note_get(mg_window_flat(record, statuses->entries[at].ticket), &note))
        return MPI_ERR_OTHER;
    const uint64_t length = note.word[1], capacity = note.word[2];
    *envelope = (mg_envelope){(int)(uint32_t)note.word[0], (int)(note.word[0] >> 32),
                              mg_min(length, capacity)};
    return length > capacity ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
}

void mg_statuses_deliver(mg_statuses *statuses, bool failed)
{
    for (size_t at = 0; at < statuses->count; at++) {
        struct mg_status_entry *entry = &statuses->entries[at];
        const int error = entry->ticket ? read_record(statuses, at, &entry->envelope)
                          : failed      ? MPI_ERR_OTHER
                                        : MPI_SUCCESS;
        mg_status_write(entry->status, entry->envelope, error);
        mg_map_remove(&statuses->index, (uintptr_t)entry->status);
    }
    statuses->count = 0;
}
