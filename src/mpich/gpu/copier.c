/* Device memory goes straight to device memory where it can, and all else through a pinned buffer.
 */
#include "mpich/gpu/copier.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/mem/host_bounce.h"

enum { BOUNCE_BYTES = 1 << 20, TABLES_BYTES = 2 << 20, WORD_BYTES = 8 };

/* A side whose memory has been found. */
typedef struct place {
    mg_view_range range;
    bool on_device;
    bool is_padded; /* a last word may be written whole */
} place;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_copier) copiers;
atomic_bool mg_copiers_may_linger;

void mg_copiers_lock(void)
{
    pthread_mutex_lock(&lock);
}

void mg_copiers_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void mg_copiers_keep_awake(void)
{
    mg_copier *each;
    bool any_lingers = false;
    if (pthread_mutex_trylock(&lock))
        return;
    LIST_FOREACH (each, &copiers, link)
        any_lingers |= each->stream.device && mg_copy_stream_keep_awake(&each->stream);
    atomic_store_explicit(&mg_copiers_may_linger, any_lingers, memory_order_relaxed);
    mg_copiers_unlock();
}

static int do_nothing(void *unused)
{
    (void)unused;
    return MPI_SUCCESS;
}

bool mg_copier_is_alive(const mg_copier *copier)
{
    return copier->stream.device && copier->stream.device->ops->within(
                                        copier->stream.device, do_nothing, NULL) == MPI_SUCCESS;
}

static void forget_tables(mg_copier *self)
{
    for (size_t i = 0; i < self->table_places.size; i++)
        if (self->table_places.slots[i].key)
            mg_layout_table_drop_weakly(
                (mg_layout_table *)mg_pointer(self->table_places.slots[i].key));
    mg_map_destroy(&self->table_places);
    self->table_places = (mg_map){0};
    self->table_bytes = 0;
}

/* The struct stays, since lending.c may still name it. */
static void close_copier(mg_copier *self)
{
    forget_tables(self);
    self->stream.device->ops->release(self->stream.device, &self->tables);
    self->stream.device->ops->release(self->stream.device, &self->bounce);
    mg_copy_stream_close(&self->stream);
}

static int open_copier(const void *address, mg_copier *self)
{
    MG_TRY(mg_settings_read(MPI_INFO_NULL, &self->settings));
    mg_device *device;
    MG_TRY(mg_memory_open_owner(address, &self->settings, &device));
    int status = mg_copy_stream_open(&self->stream, device, self->settings.timeout);
    MG_THEN(status, device->ops->create(device, MG_MEMORY_HOST, BOUNCE_BYTES, &self->bounce));
    if (status != MPI_SUCCESS)
        close_copier(self);
    return status;
}

static mg_copier *find_open(int owner)
{
    mg_copier *each;
    LIST_FOREACH (each, &copiers, link) {
        if (!each->stream.device || (owner != MG_NO_OWNER && each->owner != owner))
            continue;
        if (mg_copier_is_alive(each))
            break;
        close_copier(each);
    }
    return each;
}

static int find_for_owner(int owner, const void *address, mg_copier **copier)
{
    if ((*copier = find_open(owner)))
        return MPI_SUCCESS;
    mg_copier *self = calloc(1, sizeof *self);
    const int status = self ? open_copier(address, self) : MG_NO_MEMORY();
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    self->owner = owner;
    LIST_INSERT_HEAD(&copiers, self, link);
    *copier = self;
    return MPI_SUCCESS;
}

int mg_copier_find(const void *address, mg_copier **copier)
{
    return find_for_owner(mg_memory_find_owner(address), address, copier);
}

/* The weak reference keeps another table from getting this one's address. */
static int upload_table(mg_copier *self, mg_layout_table *table, const char **address)
{
    mg_device *device = self->stream.device;
    const mg_value *known = mg_map_find(&self->table_places, (uintptr_t)table);
    if (known) {
        *address = known->pointer;
        return MPI_SUCCESS;
    }
    char *free_part = self->tables.address + self->table_bytes;
    MG_TRY(mg_device_write(device, free_part, table->words, table->bytes));
    MG_TRY(mg_map_add(&self->table_places, (uintptr_t)table, (mg_value){.pointer = free_part}));
    mg_layout_table_hold_weakly(table);
    self->table_bytes += table->bytes;
    *address = free_part;
    return MPI_SUCCESS;
}

static uint64_t missing_table_bytes(const mg_copier *self, const mg_copy_side *side)
{
    const mg_layout_table *table = side->span.layout_table;
    return table && !mg_map_find(&self->table_places, (uintptr_t)table) ? table->bytes : 0;
}

static int make_room_for_tables(mg_copier *self, const mg_copy_side *to, const mg_copy_side *from)
{
    if (self->table_bytes + missing_table_bytes(self, to) + missing_table_bytes(self, from) <=
        self->tables.name.bytes)
        return MPI_SUCCESS;
    forget_tables(self);
    const uint64_t bytes = missing_table_bytes(self, to) + missing_table_bytes(self, from);
    if (2 * bytes <= self->tables.name.bytes)
        return MPI_SUCCESS;
    self->stream.device->ops->release(self->stream.device, &self->tables);
    return self->stream.device->ops->create(self->stream.device, MG_MEMORY_DEVICE,
                                            mg_max(4 * bytes, TABLES_BYTES), &self->tables);
}

/* The first and the last address of a span. */
typedef struct ends {
    char *low, *high;
} ends;

static ends ends_of(const mg_span *span)
{
    const mg_bounds bounds = mg_layout_bounds(mg_span_layout(span), span->bytes);
    return (ends){mg_pointer((uintptr_t)span->start + (uint64_t)bounds.low),
                  mg_pointer((uintptr_t)span->start + (uint64_t)bounds.high - 1)};
}

static int find_owner(const mg_span *span, const char **address)
{
    *address = span->start;
    if (!span->layout_table)
        return mg_memory_find_owner(span->start);
    const ends all = ends_of(span);
    const int owner = mg_memory_find_owner(*address = all.low);
    return owner != MG_NO_OWNER ? owner : mg_memory_find_owner(*address = all.high);
}

/* `shift` is what the stream's addresses are above the program's. */
static int locate_run(const mg_copier *self, mg_contig run, bool *on_device, uintptr_t *shift)
{
    mg_location location = {.address = mg_pointer(run.address)};
    *on_device = mg_is_device_memory(location.address);
    if (*on_device)
        MG_TRY(self->stream.device->ops->locate(self->stream.device, mg_pointer(run.address),
                                                run.run, &location));
    *shift = (uintptr_t)location.address - run.address;
    return MPI_SUCCESS;
}

/* Two blocks of a datatype may fill adjacent allocations, and so make one run. Returns the bytes in
 * the first, or all if no device memory follows them. */
static uint64_t find_first_allocation(const mg_copier *self, mg_contig run)
{
    mg_contig within = {run.address, 1};
    bool on_device;
    uintptr_t shift;
    for (uint64_t beyond = run.run; within.run + 1 < beyond;) {
        const mg_contig tried = {run.address, within.run + (beyond - within.run) / 2};
        if (locate_run(self, tried, &on_device, &shift) == MPI_SUCCESS)
            within = tried;
        else
            beyond = tried.run;
    }
    return mg_is_device_memory(mg_pointer(run.address + within.run)) ? within.run : run.run;
}

/* Shortens the range to its first runs that lie in memory of one kind. MPICH's gathers join the
 * program's buffer and one of their own in a datatype. */
static int locate_runs(const mg_copier *self, bool is_derived, place *found, uintptr_t *shift)
{
    mg_view_range *range = &found->range;
    for (uint64_t done = 0; done < range->bytes;) {
        mg_contig run = mg_locate(range->view, range->offset + done);
        bool on_device;
        uintptr_t own_shift;
        run.run = mg_min(run.run, range->bytes - done);
        int status = locate_run(self, run, &on_device, &own_shift);
        if (status != MPI_SUCCESS && is_derived) {
            run.run = find_first_allocation(self, run);
            range->bytes = done + run.run;
            status = locate_run(self, run, &on_device, &own_shift);
        }
        MG_TRY(status);
        if (done && (on_device != found->on_device || own_shift != *shift)) {
            range->bytes = done;
            break;
        }
        found->on_device = on_device;
        *shift = own_shift;
        done += run.run;
    }
    return MPI_SUCCESS;
}

/* The place may have fewer bytes. Only they must exist: a receive may be posted with too large a
 * count. */
static int find_place(const mg_copier *self, const mg_copy_side *side, uint64_t bytes, place *found)
{
    const mg_span *span = &side->span;
    const char *any;
    uintptr_t shift = 0;
    *found = (place){mg_view_range_of(span->start, mg_span_layout(span), side->offset, bytes),
                     side->is_mapped, side->is_mapped};
    if (side->is_mapped || (span->layout_table && find_owner(span, &any) == MG_NO_OWNER))
        return MPI_SUCCESS;
    const ends all = ends_of(span);
    const mg_contig whole = {(uintptr_t)all.low, (uint64_t)(all.high - all.low) + 1};
    if (!span->layout_table || locate_run(self, whole, &found->on_device, &shift) != MPI_SUCCESS ||
        !found->on_device)
        MG_TRY(locate_runs(self, span->derived, found, &shift));
    found->range.view.base = mg_pointer((uintptr_t)span->start + shift);
    return MPI_SUCCESS;
}

static int find_layout(mg_copier *self, const mg_span *span, place *found)
{
    const char *table;
    if (!found->on_device || !span->layout_table)
        return MPI_SUCCESS;
    MG_TRY(upload_table(self, span->layout_table, &table));
    found->range.view.layout = mg_layout_at(table, span->ref);
    return MPI_SUCCESS;
}

static char *address_of(const place *contiguous)
{
    return contiguous->range.view.base + contiguous->range.offset;
}

/* The kernel moves whole aligned words on its contiguous side. */
static bool can_copy_on_device(const place *to, const place *from)
{
    if (!to->on_device || !from->on_device)
        return false;
    if (to->range.view.layout)
        return !from->range.view.layout && (uintptr_t)address_of(from) % WORD_BYTES == 0;
    return !from->range.view.layout || ((uintptr_t)address_of(to) % WORD_BYTES == 0 &&
                                        (to->is_padded || to->range.bytes % WORD_BYTES == 0));
}

static int copy_on_device(mg_copier *self, const place *to, const place *from, bool crosses_bus)
{
    const bool unpacks = to->range.view.layout != NULL;
    const mg_view_range *user = unpacks ? &to->range : &from->range;
    atomic_store_explicit(&mg_copiers_may_linger, true, memory_order_relaxed);
    return mg_copy_stream_move(&self->stream,
                               (mg_pack_job){user->view.base, user->view.layout, user->offset,
                                             user->bytes, address_of(unpacks ? from : to), unpacks},
                               crosses_bus);
}

/* Moves the next part of a side into the bounce buffer, or out of it. */
static int move_part(mg_copier *self, place *side, uint64_t bytes, bool fills)
{
    const place bounce = {mg_view_range_of(self->bounce.address, NULL, 0, bytes), true, true};
    side->range.bytes = bytes;
    if (side->on_device)
        MG_TRY(copy_on_device(self, fills ? &bounce : side, fills ? side : &bounce, true));
    else
        mg_host_copy_range(side->range, self->bounce.host, !fills);
    side->range.offset += bytes;
    return MPI_SUCCESS;
}

static int copy_places(mg_copier *self, place *to, place *from, uint64_t bytes)
{
    to->range.bytes = from->range.bytes = bytes;
    if (can_copy_on_device(to, from))
        return copy_on_device(self, to, from, false);
    for (uint64_t done = 0; done < bytes; done += BOUNCE_BYTES) {
        const uint64_t part = mg_min(bytes - done, BOUNCE_BYTES);
        MG_TRY(move_part(self, from, part, true));
        MG_TRY(move_part(self, to, part, false));
    }
    return MPI_SUCCESS;
}

int mg_copier_copy(mg_copier *copier, mg_copy_side to, mg_copy_side from, uint64_t bytes)
{
    MG_TRY(make_room_for_tables(copier, &to, &from));
    for (uint64_t part; bytes; bytes -= part, to.offset += part, from.offset += part) {
        place target, source;
        MG_TRY(find_place(copier, &to, bytes, &target));
        MG_TRY(find_place(copier, &from, target.range.bytes, &source));
        part = source.range.bytes;
        MG_TRY(find_layout(copier, &to.span, &target));
        MG_TRY(find_layout(copier, &from.span, &source));
        MG_TRY(copy_places(copier, &target, &source, part));
    }
    return MPI_SUCCESS;
}

int mg_copier_for_span(const mg_span *span, mg_copier **copier)
{
    const char *address;
    const int owner = find_owner(span, &address);
    *copier = owner == MG_NO_OWNER ? find_open(owner) : NULL;
    return owner == MG_NO_OWNER ? MPI_SUCCESS : find_for_owner(owner, address, copier);
}

int mg_check_span(const mg_span *span)
{
    mg_copier *copier;
    mg_copiers_lock();
    int status = mg_copier_for_span(span, &copier);
    for (mg_copy_side rest = {.span = *span};
         status == MPI_SUCCESS && copier && rest.offset < span->bytes;) {
        place found;
        status = find_place(copier, &rest, span->bytes - rest.offset, &found);
        rest.offset += found.range.bytes;
    }
    mg_copiers_unlock();
    return status;
}

static int copy_with(const mg_span *on_device, mg_copy_side to, mg_copy_side from, uint64_t bytes)
{
    mg_copier *copier;
    mg_copiers_lock();
    int status = mg_copier_for_span(on_device, &copier);
    MG_THEN(status, copier ? mg_copier_copy(copier, to, from, bytes)
                           : MG_FAIL(MPI_ERR_BUFFER, "the device memory has been freed"));
    mg_copiers_unlock();
    return status;
}

int mg_copy(mg_copy_side to, mg_copy_side from, uint64_t bytes)
{
    const char *any;
    const int target = find_owner(&to.span, &any), source = find_owner(&from.span, &any);
    if (source == MG_NO_OWNER || target == MG_NO_OWNER || source == target)
        return copy_with(target == MG_NO_OWNER ? &from.span : &to.span, to, from, bytes);
    /* The two GPUs may not reach each other. */
    const mg_copy_side between = mg_contiguous_side(malloc(bytes + 1), bytes, false);
    int status = between.span.start ? copy_with(&from.span, between, from, bytes) : MG_NO_MEMORY();
    MG_THEN(status, copy_with(&to.span, to, between, bytes));
    free(between.span.start);
    return status;
}
