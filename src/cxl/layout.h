/* The pool's format, version 1. Numbers are little-endian, and offsets count from the pool's start.
 *
 *   page 0           the header
 *   from page 1      a seat for each host
 *   then             a table of holds for each host
 *   from a page on   the objects, in whole pages
 *
 * There is no list of what is free, and no lock between hosts: a page is in use while any host has
 * a hold on it. Each record is one line. Its `check` tells a whole one from one that is being
 * written.
 */
#ifndef MG_CXL_LAYOUT_H
#define MG_CXL_LAYOUT_H

#include "cxl/lines.h"

#define MG_POOL_MAGIC "mpix-cxl-pool"

enum {
    MG_POOL_VERSION = 1,
    MG_POOL_PAGE = 4096,
    MG_POOL_MOST_HOSTS = 255,
    MG_POOL_MOST_HOLDS = 65536,
    MG_POOL_NAME = 32,   /* with its null */
    MG_SERIAL_BITS = 40, /* an id is its host's seat + 1, above a serial number of that seat's */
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

typedef struct mg_card {
    char name[MG_POOL_NAME]; /* for people */
    uint64_t name_hash;
    uint64_t kernel; /* which boot, and which of its files: the reach of the host's file locks */
    uint64_t unused, check;
} mg_card;

typedef struct mg_tally {
    uint64_t serial; /* the last that was given out */
    uint64_t used;   /* no hold lies past so many */
    uint64_t news;   /* rises with each new object */
    uint64_t unused[5];
} mg_tally;

/* The two doors are written only while the seat is being taken. */
typedef struct mg_seat {
    uint64_t knocked[8], closed[8];
    mg_card card;
    mg_tally tally;
} mg_seat;

enum mg_hold_state {
    MG_HOLD_FREE,
    MG_HOLD_TENTATIVE, /* keeps the others off, while its host looks at theirs */
    MG_HOLD_FIRM,
    MG_HOLD_BEQUEATHED, /* `holder` is an object, and the hold counts while that exists */
};

typedef struct mg_hold {
    char name[MG_POOL_NAME];
    uint64_t id;
    uint32_t page, pages;
    uint64_t check;  /* of the above */
    uint64_t holder; /* the state above a process's id; the one word that changes */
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
