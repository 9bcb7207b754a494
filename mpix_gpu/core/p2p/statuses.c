/* Keeps an entry for each status, and a record in host memory that the stream writes. */
#include "core/p2p/statuses.h"

#include <pthread.h>
#include <stdlib.h>

#include "kernel/prims/ll.h"

enum { PAGE_RECORDS = 4096, RECORD_BYTES = MG_LL_MSG_WORDS * sizeof(uint64_t) };

enum { SMALLEST_PAGE_BYTES = 4096, OWN_FRAME_BYTES = 512 };

typedef volatile uint32_t __attribute__((may_alias)) status_word;
enum { STATUS_WORDS = sizeof(MPI_Status) / sizeof(status_word) };

struct mg_status_entry {
    MPI_Status *status;
    mg_envelope envelope;
    uint32_t seq; /* 0 if the envelope is known */
};

void mg_statuses_init(mg_statuses *statuses, mg_device *device, uint32_t last_seq)
{
    *statuses = (mg_statuses){.device = device, .seqs = last_seq};
}

void mg_statuses_destroy(mg_statuses *statuses)
{
    for (size_t i = 0; i < statuses->page_count; i++)
        statuses->device->ops->release(statuses->device, &statuses->pages[i]);
    free(statuses->pages);
    free(statuses->entries);
    mg_map_destroy(&statuses->index);
}

/* Every byte has its high bit set, so that no small number or text that a program stores there
 * leaves the pattern whole. It differs by address and by writer, so neither a copy of a status nor
 * one that another writer has taken over passes for it. */
static inline __attribute__((always_inline)) uint32_t pattern_at(const void *writer,
                                                                 const status_word *word)
{
    return (uint32_t)(((uintptr_t)word ^ (uintptr_t)writer << 1) * UINT64_C(0x9e3779b97f4a7c15) >>
                      32) |
           0x80808080U;
}

static void write_pattern(const void *writer, MPI_Status *status)
{
    status_word *words = (status_word *)status;
    for (size_t i = 0; i < STATUS_WORDS; i++)
        words[i] = pattern_at(writer, &words[i]);
}

/* It makes no call between the check and the write, since that call's frame could lie on the
 * status. The memory may have been freed, which the sanitizers would object to. */
static __attribute__((noinline, no_sanitize("address", "thread"))) void
replace_pattern(const void *writer, MPI_Status *status, const MPI_Status *outcome)
{
    status_word *words = (status_word *)status;
    if ((uintptr_t)__builtin_frame_address(0) - (uintptr_t)status < OWN_FRAME_BYTES)
        return;
    for (size_t i = 0; i < STATUS_WORDS; i++)
        if (words[i] != pattern_at(writer, &words[i]))
            return;
    for (size_t i = 0; i < STATUS_WORDS; i++)
        words[i] = ((const status_word *)outcome)[i];
}

/* `known_page` saves a system call for each further status in a page. */
static bool is_mapped(const MPI_Status *status, uintptr_t *known_page)
{
    const char *ends[] = {(const char *)status, (const char *)(status + 1) - 1};
    for (int i = 0; i < 2; i++) {
        const uintptr_t page = (uintptr_t)ends[i] / SMALLEST_PAGE_BYTES;
        if (page != *known_page && !mg_host_can_read(ends[i]))
            return false;
        *known_page = page;
    }
    return true;
}

static int find_entry(mg_statuses *statuses, MPI_Status *status, size_t *at)
{
    write_pattern(statuses, status);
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
    statuses->seqs = statuses->seqs % UINT32_MAX + 1;
    posting->seq = statuses->entries[at].seq = statuses->seqs;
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

/* Returns null if the entry has none. */
static const char *record_of(const mg_statuses *statuses, size_t at)
{
    return statuses->entries[at].seq
               ? statuses->pages[at / PAGE_RECORDS].host + at % PAGE_RECORDS * RECORD_BYTES
               : NULL;
}

static int read_record(const char *record, uint32_t seq, mg_envelope *envelope)
{
    mg_ll_msg msg;
    if (!mg_ll_msg_get(mg_cursor_flat(record, seq), &msg))
        return MPI_ERR_OTHER;
    const uint64_t length = msg.word[1], capacity = msg.word[2];
    *envelope = (mg_envelope){(int)(uint32_t)msg.word[0], (int)(msg.word[0] >> 32),
                              mg_min(length, capacity)};
    return length > capacity ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
}

static void deliver(const void *writer, struct mg_status_entry entry, const char *record,
                    bool failed, uintptr_t *known_page)
{
    const int error = record   ? read_record(record, entry.seq, &entry.envelope)
                      : failed ? MPI_ERR_OTHER
                               : MPI_SUCCESS;
    MPI_Status outcome = {0};
    mg_status_write(&outcome, entry.envelope, error);
    if (is_mapped(entry.status, known_page))
        replace_pattern(writer, entry.status, &outcome);
}

void mg_statuses_deliver(mg_statuses *statuses, bool failed)
{
    uintptr_t known_page = 0;
    for (size_t at = 0; at < statuses->count; at++) {
        deliver(statuses, statuses->entries[at], record_of(statuses, at), failed, &known_page);
        mg_map_remove(&statuses->index, (uintptr_t)statuses->entries[at].status);
    }
    statuses->count = 0;
}

/* A host function's statuses. It is their writer, until a later call names one of them again. */
typedef struct delivery {
    int count;
    struct {
        struct mg_status_entry entry;
        const char *record;
    } all[];
} delivery;

/* Keeps an earlier delivery from writing over a later one's pattern. */
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;

static void run_delivery(void *argument)
{
    delivery *self = argument;
    uintptr_t known_page = 0;
    pthread_mutex_lock(&delivery_lock);
    for (int i = 0; i < self->count; i++)
        deliver(self, self->all[i].entry, self->all[i].record, false, &known_page);
    pthread_mutex_unlock(&delivery_lock);
    free(self);
}

int mg_statuses_deliver_in_stream(mg_statuses *statuses, int count, MPI_Status wanted[])
{
    delivery *self = malloc(sizeof *self + (size_t)count * sizeof *self->all);
    if (!self)
        return MG_NO_MEMORY();
    self->count = 0;
    pthread_mutex_lock(&delivery_lock);
    for (int i = 0; i < count; i++) {
        const mg_value *known = mg_map_find(&statuses->index, (uintptr_t)&wanted[i]);
        if (!known)
            continue;
        self->all[self->count].entry = statuses->entries[known->number];
        self->all[self->count++].record = record_of(statuses, known->number);
        write_pattern(self, &wanted[i]);
    }
    pthread_mutex_unlock(&delivery_lock);
    const int status = statuses->device->ops->call(statuses->device, run_delivery, self);
    if (status != MPI_SUCCESS)
        free(self);
    return status;
}
