#include "cxl/window.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A ticket is 2 * number, plus 1 if it is exclusive. 0 means no ticket. */
#define CHOOSING UINT64_C(1)

/* A row has three words for each rank: a ticket for each of its locks, and a count of posts. */
enum { POSTS = 2, WORDS = 3, TICKETS_PER_LINE = MG_CACHE_LINE / sizeof(uint64_t) };

static int lay_out(mg_window *self, const uint64_t bytes[], uint64_t *total)
{
    const uint64_t size = (uint64_t)self->size;
    self->row_bytes = (WORDS * size + TICKETS_PER_LINE - 1) / TICKETS_PER_LINE * MG_CACHE_LINE;
    self->row = calloc(1, self->row_bytes);
    self->starts = calloc(3 * size, sizeof *self->starts);
    if (!self->row || !self->starts)
        return MG_NO_MEMORY();
    self->bytes = memcpy(self->starts + size, bytes, size * sizeof *bytes);
    self->posts_used = self->bytes + size;
    *total = mg_pool_pages(size * self->row_bytes) * MG_POOL_PAGE;
    for (uint64_t rank = 0; rank < size; rank++) {
        if (bytes[rank] > MG_POOL_MOST_BYTES || *total > MG_POOL_MOST_BYTES)
            return MG_FAIL(MPI_ERR_NO_MEM, "the window is larger than any pool");
        self->starts[rank] = *total;
        *total += mg_pool_pages(bytes[rank]) * MG_POOL_PAGE;
    }
    return MPI_SUCCESS;
}

static uint64_t row_at(const mg_window *self, int rank)
{
    return self->object.at + (uint64_t)rank * self->row_bytes;
}

int mg_window_open(mg_window *self, mg_arena *arena, int rank, int size, const uint64_t bytes[],
                   uint64_t id)
{
    static const char zeros[MG_POOL_PAGE];
    char name[MG_POOL_NAME];
    uint64_t total;
    *self = (mg_window){.arena = arena, .rank = rank, .size = size};
    pthread_mutex_init(&self->row_lock, NULL);
    pthread_mutex_init(&self->update_lock, NULL);
    MG_TRY(lay_out(self, bytes, &total));
    snprintf(name, sizeof name, "window-%012" PRIx64, id);
    MG_TRY(id ? mg_arena_attach(arena, name, &self->object)
              : mg_arena_create(arena, "window-", total, &self->object));
    if (self->object.bytes != total)
        return MG_FAIL(MPI_ERR_OTHER, "the ranks' pools differ: %s is not this window", name);
    mg_medium_write(&arena->medium, row_at(self, rank), self->row, self->row_bytes);
    for (uint64_t done = 0; done < bytes[rank]; done += sizeof zeros)
        mg_lines_stream(&arena->medium.lines, self->object.at + self->starts[rank] + done, zeros,
                        sizeof zeros);
    mg_lines_publish(&arena->medium.lines, "window open");
    return MPI_SUCCESS;
}

void mg_window_close(mg_window *self)
{
    if (self->object.id && self->starts[self->rank] + self->bytes[self->rank] <= self->object.bytes)
        mg_arena_clean(self->arena, self->object.at + self->starts[self->rank],
                       self->bytes[self->rank]);
    mg_arena_release(self->arena, &self->object, 0);
    pthread_mutex_destroy(&self->row_lock);
    pthread_mutex_destroy(&self->update_lock);
    free(self->row);
    free(self->starts);
}

static uint64_t segment_at(const mg_window *self, int rank)
{
    return self->object.at + self->starts[rank];
}

char *mg_window_base(const mg_window *self)
{
    return self->arena->medium.lines.base + segment_at(self, self->rank);
}

void mg_window_sync(mg_window *self, const char *site)
{
    mg_lines_invalidate(&self->arena->medium.lines, segment_at(self, self->rank),
                        self->bytes[self->rank]);
    mg_lines_refresh(&self->arena->medium.lines, site);
}

static uint64_t block_at(const mg_window *self, mg_blocks blocks, size_t index)
{
    return segment_at(self, blocks.rank) + (uintptr_t)blocks.at[index].iov_base;
}

void mg_window_read(mg_window *self, mg_blocks blocks, char *packed)
{
    const mg_lines *lines = &self->arena->medium.lines;
    for (size_t i = 0; i < blocks.count; i++)
        mg_lines_invalidate(lines, block_at(self, blocks, i), blocks.at[i].iov_len);
    mg_lines_refresh(lines, "get");
    for (size_t i = 0; i < blocks.count; packed += blocks.at[i++].iov_len)
        memmove(packed, lines->base + block_at(self, blocks, i), blocks.at[i].iov_len);
}

/* Returns whether any block begins or ends inside a line. */
static bool visit_edges(const mg_window *self, mg_blocks blocks, bool invalidates)
{
    bool any = false;
    for (size_t i = 0; i < blocks.count; i++) {
        const uint64_t ends[] = {block_at(self, blocks, i),
                                 block_at(self, blocks, i) + blocks.at[i].iov_len};
        for (int end = 0; end < 2; end++) {
            any |= ends[end] % MG_CACHE_LINE != 0;
            if (invalidates && ends[end] % MG_CACHE_LINE)
                mg_lines_invalidate(&self->arena->medium.lines, ends[end], 1);
        }
    }
    return any;
}

/* Where a cache line can only be written whole, writers that may share one take a lock. */
void mg_window_write(mg_window *self, mg_blocks blocks, const char *packed, bool updates)
{
    const mg_lines *lines = &self->arena->medium.lines;
    const bool shares = !lines->exact && visit_edges(self, blocks, false);
    if (shares && !updates)
        mg_window_lock(self, MG_LOCK_UPDATE, blocks.rank, true);
    if (shares) {
        visit_edges(self, blocks, true);
        mg_lines_refresh(lines, "edges");
    }
    for (size_t i = 0; i < blocks.count; packed += blocks.at[i++].iov_len)
        mg_lines_stream(lines, block_at(self, blocks, i), packed, blocks.at[i].iov_len);
    mg_lines_publish(lines, "put");
    if (shares && !updates)
        mg_window_unlock(self, MG_LOCK_UPDATE, blocks.rank);
}

static void set_ticket(mg_window *self, uint64_t place, uint64_t ticket)
{
    const uint64_t first = place - place % TICKETS_PER_LINE;
    pthread_mutex_lock(&self->row_lock);
    self->row[place] = ticket;
    mg_medium_write(&self->arena->medium, row_at(self, self->rank) + first * sizeof ticket,
                    self->row + first, MG_CACHE_LINE);
    pthread_mutex_unlock(&self->row_lock);
}

static void fetch_tickets(const mg_window *self, uint64_t place, int first, int end)
{
    for (int rank = first; rank < end; rank++)
        if (rank != self->rank)
            mg_lines_invalidate(&self->arena->medium.lines,
                                row_at(self, rank) + place * sizeof place, sizeof place);
    mg_lines_refresh(&self->arena->medium.lines, "tickets");
}

static uint64_t ticket_of(const mg_window *self, uint64_t place, int rank)
{
    const uint64_t *row = (const uint64_t *)(self->arena->medium.lines.base + row_at(self, rank));
    return rank == self->rank ? 0 : __atomic_load_n(row + place, __ATOMIC_ACQUIRE);
}

static bool must_wait(const mg_window *self, uint64_t mine, uint64_t theirs, int rank)
{
    if (theirs <= CHOOSING)
        return theirs == CHOOSING;
    return (mine | theirs) & 1 &&
           (theirs / 2 < mine / 2 || (theirs / 2 == mine / 2 && rank < self->rank));
}

/* This is Lamport's bakery lock, except that shared tickets do not wait for each other. */
void mg_window_lock(mg_window *self, enum mg_lock lock, int rank, bool exclusive)
{
    const uint64_t place = (uint64_t)rank * WORDS + lock;
    uint64_t highest = 0;
    if (lock == MG_LOCK_UPDATE)
        pthread_mutex_lock(&self->update_lock);
    set_ticket(self, place, CHOOSING);
    fetch_tickets(self, place, 0, self->size);
    for (int other = 0; other < self->size; other++) {
        const uint64_t number = ticket_of(self, place, other) / 2;
        highest = number > highest ? number : highest;
    }
    const uint64_t mine = 2 * (highest + 1) + exclusive;
    set_ticket(self, place, mine);
    fetch_tickets(self, place, 0, self->size);
    for (int other = 0; other < self->size; other++)
        for (uint32_t polls = 0; must_wait(self, mine, ticket_of(self, place, other), other);
             polls++) {
            self->pause(self->context, polls);
            fetch_tickets(self, place, other, self->size);
        }
}

void mg_window_unlock(mg_window *self, enum mg_lock lock, int rank)
{
    set_ticket(self, (uint64_t)rank * WORDS + lock, 0);
    if (lock == MG_LOCK_UPDATE)
        pthread_mutex_unlock(&self->update_lock);
}

void mg_window_post(mg_window *self, int origin)
{
    const uint64_t place = (uint64_t)origin * WORDS + POSTS;
    set_ticket(self, place, self->row[place] + 1);
}

void mg_window_await_post(mg_window *self, int target)
{
    const uint64_t place = (uint64_t)self->rank * WORDS + POSTS;
    for (uint32_t polls = 0; target != self->rank; self->pause(self->context, polls++)) {
        fetch_tickets(self, place, target, target + 1);
        if (ticket_of(self, place, target) > self->posts_used[target])
            break;
    }
    self->posts_used[target]++;
}
