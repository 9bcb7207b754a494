#include "cxl/simulation.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cxl/lines.h"

enum { WORDS = MG_CACHE_LINE / sizeof(uint64_t), BUFFERS = 16, RANGES = 256, RECENT = 64 };

/* A write-combining buffer: a line on its way to the pool. */
typedef struct buffer {
    uint64_t line, mask; /* a bit for each byte */
    char data[MG_CACHE_LINE];
} buffer;

struct mg_simulation {
    pthread_mutex_t lock;
    char *pool, *cache;
    char *loaded; /* each line as it was loaded; a line that differs in `cache` is dirty */
    uint64_t bytes, random;
    bool exact;
    char omitted[64];
    buffer buffers[BUFFERS];
    struct {
        uint64_t at, bytes;
    } ranges[RANGES]; /* invalidated, but not yet refreshed */
    uint64_t recent[RECENT];
    unsigned buffer_count, range_count, recent_count;
    void (*step)(void *);
    void *context;
};

mg_simulation *mg_simulation_create(char *pool, uint64_t bytes, uint64_t seed, bool exact,
                                    const char *omitted)
{
    mg_simulation *self = calloc(1, sizeof *self);
    char *copies = self ? mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                        : MAP_FAILED;
    if (copies == MAP_FAILED) {
        free(self);
        return NULL;
    }
    *self = (mg_simulation){.pool = pool,
                            .cache = copies,
                            .loaded = copies + bytes,
                            .bytes = bytes,
                            .random = seed * UINT64_C(0x9e3779b97f4a7c15),
                            .exact = exact};
    snprintf(self->omitted, sizeof self->omitted, "%s", omitted ? omitted : "");
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

void mg_simulation_destroy(mg_simulation *self)
{
    munmap(self->cache, 2 * self->bytes);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

char *mg_simulation_base(const mg_simulation *self)
{
    return self->cache;
}

void mg_simulation_observe(mg_simulation *self, void (*step)(void *), void *context)
{
    self->step = step;
    self->context = context;
}

static void let_others_step(const mg_simulation *self)
{
    if (self->step)
        self->step(self->context);
}

/* Xorshift: a state of 0 stays 0. */
static unsigned draw(mg_simulation *self, unsigned below)
{
    self->random ^= self->random << 13;
    self->random ^= self->random >> 7;
    self->random ^= self->random << 17;
    return (unsigned)(self->random >> 32) % below;
}

/* At most one word is written atomically. */
static void write_out(mg_simulation *self, uint64_t line, const char *data, uint64_t mask)
{
    for (unsigned at = 0; at < MG_CACHE_LINE; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, data + at, sizeof word);
        if ((mask >> at & 0xff) == 0xff)
            __atomic_store_n((uint64_t *)(self->pool + line + at), word, __ATOMIC_RELEASE);
        else
            for (unsigned byte = at; byte < at + sizeof word; byte++)
                if (mask >> byte & 1)
                    __atomic_store_n(self->pool + line + byte, data[byte], __ATOMIC_RELEASE);
    }
    let_others_step(self);
}

static void drain_one(mg_simulation *self)
{
    buffer *last = &self->buffers[self->buffer_count - 1],
           *chosen = last - draw(self, self->buffer_count);
    write_out(self, chosen->line, chosen->data, chosen->mask);
    *chosen = *last;
    self->buffer_count--;
}

static buffer *find_buffer(mg_simulation *self, uint64_t line)
{
    for (unsigned i = 0; i < self->buffer_count; i++)
        if (self->buffers[i].line == line)
            return &self->buffers[i];
    return NULL;
}

static void write_back(mg_simulation *self, uint64_t line)
{
    if (memcmp(self->cache + line, self->loaded + line, MG_CACHE_LINE) == 0)
        return;
    memcpy(self->loaded + line, self->cache + line, MG_CACHE_LINE);
    write_out(self, line, self->loaded + line, UINT64_MAX);
}

/* Reloads the line at once, as a prefetcher may. */
static void evict(mg_simulation *self, uint64_t line)
{
    uint64_t words[WORDS];
    write_back(self, line);
    for (unsigned i = 0; i < WORDS; i++)
        words[i] = __atomic_load_n((uint64_t *)(self->pool + line) + i, __ATOMIC_ACQUIRE);
    const buffer *own = find_buffer(self, line);
    for (unsigned byte = 0; own && byte < MG_CACHE_LINE; byte++)
        if (own->mask >> byte & 1)
            ((char *)words)[byte] = own->data[byte];
    if (memcmp(words, self->loaded + line, sizeof words) == 0)
        return;
    memcpy(self->loaded + line, words, sizeof words);
    memcpy(self->cache + line, words, sizeof words);
}

static void evict_range(mg_simulation *self, uint64_t at, uint64_t bytes)
{
    for (uint64_t line = at - at % MG_CACHE_LINE; bytes && line < at + bytes; line += MG_CACHE_LINE)
        evict(self, line);
}

void mg_simulation_evict(mg_simulation *self, uint64_t at, uint64_t bytes)
{
    pthread_mutex_lock(&self->lock);
    evict_range(self, at, bytes);
    pthread_mutex_unlock(&self->lock);
}

/* Remembers a random line in or just past this range, and may evict a remembered line. */
static void evict_at_random(mg_simulation *self, uint64_t at, uint64_t bytes)
{
    if (!self->random)
        return;
    const uint64_t near = at + draw(self, (unsigned)(bytes % INT32_MAX) + 4 * MG_CACHE_LINE);
    if (near < self->bytes)
        self->recent[self->recent_count++ % RECENT] = near - near % MG_CACHE_LINE;
    if (!draw(self, 4))
        evict(self, self->recent[draw(self, RECENT)]);
    if (self->buffer_count && !draw(self, 4))
        drain_one(self);
}

static void stream_line(mg_simulation *self, uint64_t line, uint64_t skew, const char *data,
                        uint64_t bytes)
{
    write_back(self, line);
    buffer *own = find_buffer(self, line);
    if (!own && self->buffer_count == BUFFERS)
        drain_one(self);
    if (!own)
        *(own = &self->buffers[self->buffer_count++]) = (buffer){.line = line};
    memcpy(self->cache + line + skew, data, bytes);
    memcpy(self->loaded + line + skew, data, bytes);
    own->mask |= self->exact ? UINT64_MAX >> (MG_CACHE_LINE - bytes) << skew : UINT64_MAX;
    memcpy(own->data, self->cache + line, MG_CACHE_LINE);
}

void mg_simulation_stream(mg_simulation *self, uint64_t at, const void *data, uint64_t bytes)
{
    pthread_mutex_lock(&self->lock);
    for (uint64_t done = 0, step; done < bytes; done += step) {
        const uint64_t skew = (at + done) % MG_CACHE_LINE;
        step = bytes - done < MG_CACHE_LINE - skew ? bytes - done : MG_CACHE_LINE - skew;
        stream_line(self, at + done - skew, skew, (const char *)data + done, step);
    }
    evict_at_random(self, at, bytes);
    pthread_mutex_unlock(&self->lock);
}

void mg_simulation_publish(mg_simulation *self, const char *site)
{
    pthread_mutex_lock(&self->lock);
    while (self->buffer_count && strcmp(site, self->omitted) != 0)
        drain_one(self);
    pthread_mutex_unlock(&self->lock);
}

static void apply_ranges(mg_simulation *self)
{
    for (unsigned i = 0; i < self->range_count; i++)
        evict_range(self, self->ranges[i].at, self->ranges[i].bytes);
    self->range_count = 0;
}

void mg_simulation_invalidate(mg_simulation *self, uint64_t at, uint64_t bytes)
{
    pthread_mutex_lock(&self->lock);
    if (self->range_count == RANGES)
        apply_ranges(self);
    self->ranges[self->range_count].at = at;
    self->ranges[self->range_count++].bytes = bytes;
    evict_at_random(self, at, bytes);
    pthread_mutex_unlock(&self->lock);
}

void mg_simulation_refresh(mg_simulation *self, const char *site)
{
    pthread_mutex_lock(&self->lock);
    if (!strcmp(site, self->omitted))
        self->range_count = 0;
    apply_ranges(self);
    let_others_step(self);
    pthread_mutex_unlock(&self->lock);
}
