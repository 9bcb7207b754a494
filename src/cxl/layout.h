/* The pool's format, version 1. Numbers are little-endian, and offsets count from the pool's start.
 *
 *   page 0           the header
 *   from page 1      a seat for each host: the record that says which host uses this slot
 *   then             a table of holds for each host: its references to objects
 *   from a page on   the objects, in whole pages
 *
 * There is no free list, and no lock between hosts: a page is in use while any host has a hold on
 * it. Each record is one cache line. Its `check` is a checksum that detects a partial write. */
#ifndef MG_CXL_LAYOUT_H
#define MG_CXL_LAYOUT_H

#include "cxl/lines.h"

#define MG_POOL_MAGIC "mpix-cxl-pool"

enum {
    MG_POOL_VERSION = 1,
    MG_POOL_PAGE = 4096,
    MG_POOL_MOST_HOSTS = 255,
    MG_POOL_MOST_HOLDS = 65536,
    MG_POOL_NAME = 32,   /* including the terminating null */
    MG_SERIAL_BITS = 40, /* an id has seat + 1 above these bits, and a serial number in them */
    MG_STATE_SHIFT = 56,
};

#define MG_POOL_LEAST_BYTES (UINT64_C(2) << 20)
#define MG_POOL_MOST_BYTES (UINT64_C(8) << 40)

/* Every version begins with these two fields. */
typedef struct mg_pool_header {
    char magic[16];
    uint64_t version;
    uint64_t bytes, identity, hosts, holds, check;
} mg_pool_header;

/* Identifies the host that has a seat. */
typedef struct mg_card {
    char name[MG_POOL_NAME]; /* only for display */
    uint64_t name_hash;
    uint64_t kernel; /* a hash of boot ID and inode: file locks work where this is equal */
    uint64_t unused, check;
} mg_card;

typedef struct mg_seat_counters {
    uint64_t serial;  /* the last serial number that was issued */
    uint64_t used;    /* the hold table is free from this index on */
    uint64_t created; /* the number of objects created, which other hosts poll */
    uint64_t unused[5];
} mg_seat_counters;

/* `claim` and `closed` are written only while hosts compete for the seat. */
typedef struct mg_seat {
    uint64_t claim[8], closed[8];
    mg_card card;
    mg_seat_counters counters;
} mg_seat;

enum mg_hold_state {
    MG_HOLD_FREE,
    MG_HOLD_TENTATIVE, /* keeps other hosts off while this one checks for conflicts */
    MG_HOLD_FIRM,
    MG_HOLD_LINKED, /* `holder` is an object's id; the hold lasts while that exists */
};

typedef struct mg_hold {
    char name[MG_POOL_NAME];
    uint64_t id;
    uint32_t page, pages;
    uint64_t check;  /* a checksum of the fields above */
    uint64_t holder; /* the state in the top byte, and a process's id; only this word changes */
} mg_hold;

_Static_assert(sizeof(mg_pool_header) == MG_CACHE_LINE && sizeof(mg_hold) == MG_CACHE_LINE &&
                   sizeof(mg_seat) == 4 * sizeof(mg_hold) &&
                   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the format is fixed");

static inline uint64_t mg_pool_check(uint64_t seed, const void *words, unsigned count)
{
    uint64_t hash = ~seed, word;
    for (unsigned i = 0; i < count; i++) {
        memcpy(&word, (const char *)words + i * sizeof word, sizeof word);
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    }
    return hash ^ hash >> 32;
}

static inline uint64_t mg_pool_pages(uint64_t bytes)
{
    return bytes / MG_POOL_PAGE + (bytes % MG_POOL_PAGE != 0);
}

static inline uint64_t mg_seat_at(uint64_t seat)
{
    return MG_POOL_PAGE + seat * sizeof(mg_seat);
}

static inline uint64_t mg_hold_at(const mg_pool_header *header, uint64_t seat, uint64_t index)
{
    return mg_seat_at(header->hosts) + (seat * header->holds + index) * sizeof(mg_hold);
}

static inline uint64_t mg_first_page(const mg_pool_header *header)
{
    return mg_pool_pages(mg_hold_at(header, header->hosts, 0));
}

static inline enum mg_hold_state mg_hold_state(const mg_hold *hold)
{
    return (enum mg_hold_state)(hold->holder >> MG_STATE_SHIFT);
}

static inline uint64_t mg_hold_holder(const mg_hold *hold)
{
    return hold->holder % (UINT64_C(1) << MG_STATE_SHIFT);
}

static inline uint64_t mg_seat_of(uint64_t id)
{
    return (id >> MG_SERIAL_BITS) - 1;
}

#endif
