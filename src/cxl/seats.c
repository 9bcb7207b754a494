#include "cxl/seats.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/map.h"
#include "util/pause.h"

enum { LOCK_TIMEOUT_SECONDS = 60 };

#define FIELD(seat, name) (mg_seat_at(seat) + offsetof(mg_seat, name))

void mg_name_tidy(char name[MG_POOL_NAME])
{
    name[MG_POOL_NAME - 1] = 0;
    for (; *name; name++)
        *name = (char)(*name > ' ' && *name <= '~' ? *name : '?');
}

void mg_host_identify(const mg_medium *medium, mg_host *host)
{
    char machine[HOST_NAME_MAX + 1] = "";
    const char *given = getenv("MPIX_CXL_HOST"), *name = given && *given ? given : machine;
    gethostname(machine, sizeof machine - 1);
    *host = (mg_host){.card = {.name_hash = mg_hash_text(name), .kernel = medium->kernel}};
    memcpy(host->card.name, name, strnlen(name, MG_POOL_NAME - 1));
    mg_name_tidy(host->card.name);
    host->card.check = mg_pool_check(medium->header.identity, &host->card, 7);
}

/* The hosts' lock bytes lie below all ids, whose bytes the processes lock. */
static uint64_t lock_byte(const mg_host *host)
{
    return 1 + host->card.name_hash % (UINT64_C(1) << (MG_SERIAL_BITS - 1));
}

int mg_host_lock(const mg_medium *medium, const mg_host *host)
{
    const uint64_t began = mg_clock_ns();
    for (uint32_t polls = MG_PAUSE_YIELDS - 16; !mg_medium_lock(medium, lock_byte(host), true);
         polls++) {
        if (errno != EAGAIN && errno != EACCES)
            return MG_FAIL(MPI_ERR_FILE, "the pool %s cannot be locked: %m", medium->path);
        if (mg_clock_ns() - began > LOCK_TIMEOUT_SECONDS * MG_NS_PER_SECOND)
            return MG_FAIL(
                MPI_ERR_OTHER,
                "a process of this host has had the pool %s locked for %d s: is it stopped?",
                medium->path, LOCK_TIMEOUT_SECONDS);
        mg_pause(polls);
    }
    return MPI_SUCCESS;
}

void mg_host_unlock(const mg_medium *medium, const mg_host *host)
{
    mg_medium_lock(medium, lock_byte(host), false);
}

bool mg_seat_card(const mg_medium *medium, uint64_t seat, mg_card *card)
{
    mg_medium_read(medium, FIELD(seat, card), card, sizeof *card);
    const bool is_whole = card->check == mg_pool_check(medium->header.identity, card, 7);
    mg_name_tidy(card->name);
    return is_whole;
}

mg_seat_counters mg_seat_read_counters(const mg_medium *medium, uint64_t seat)
{
    mg_seat_counters counters;
    mg_medium_read(medium, FIELD(seat, counters), &counters, sizeof counters);
    counters.used = counters.used < medium->header.holds ? counters.used : medium->header.holds;
    return counters;
}

void mg_seat_write_counters(const mg_medium *medium, uint64_t seat,
                            const mg_seat_counters *counters)
{
    mg_medium_write(medium, FIELD(seat, counters), counters, sizeof *counters);
}

/* This is Lamport's splitter: of the hosts that compete for a seat, at most one wins. If none does,
 * the seat stays closed. */
static bool take(const mg_medium *medium, uint64_t seat, const mg_host *host)
{
    const uint64_t mine[8] = {host->card.check | 1};
    uint64_t seen[8];
    mg_medium_read(medium, FIELD(seat, closed), seen, sizeof seen);
    if (seen[0])
        return false;
    mg_medium_write(medium, FIELD(seat, claim), mine, sizeof mine);
    mg_medium_read(medium, FIELD(seat, closed), seen, sizeof seen);
    if (seen[0])
        return false;
    mg_medium_write(medium, FIELD(seat, closed), mine, sizeof mine);
    mg_medium_read(medium, FIELD(seat, claim), seen, sizeof seen);
    return seen[0] == mine[0];
}

/* A card with this name but another `kernel` is from before a reboot, or from another machine of
 * the same name. With `takes_over`, such a seat is reused, but only if it holds nothing. */
static bool find(const mg_medium *medium, mg_host *host, bool takes_over)
{
    mg_card card;
    for (host->seat = 0; host->seat < medium->header.hosts; host->seat++)
        if (mg_seat_card(medium, host->seat, &card) && card.name_hash == host->card.name_hash &&
            (takes_over ? !mg_seat_read_counters(medium, host->seat).used
                        : card.kernel == host->card.kernel))
            return true;
    return false;
}

int mg_host_sit(const mg_medium *medium, mg_host *host)
{
    const uint64_t hosts = medium->header.hosts;
    if (find(medium, host, false))
        return MPI_SUCCESS;
    bool seated = find(medium, host, true);
    for (uint64_t tries = 0; !seated && tries < hosts; tries++) {
        host->seat = (host->card.check % hosts + tries) % hosts;
        seated = take(medium, host->seat, host);
    }
    if (!seated)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "the pool %s is full: all its %" PRIu64
                       " seats for hosts are taken; see mpix-cxl-pool list and reclaim",
                       medium->path, hosts);
    mg_medium_write(medium, FIELD(host->seat, card), &host->card, sizeof host->card);
    return MPI_SUCCESS;
}

int mg_host_verify(const mg_medium *medium, const mg_host *host)
{
    mg_card card;
    if (mg_seat_card(medium, host->seat, &card) && card.check == host->card.check)
        return MPI_SUCCESS;
    return MG_FAIL(
        MPI_ERR_OTHER,
        "this host has lost its seat in the pool %s: that was formatted or reclaimed, or "
        "another machine is also named %s (MPIX_CXL_HOST)",
        medium->path, host->card.name);
}

/* The serial number stays, since an id must never be reused. */
void mg_seat_vacate(const mg_medium *medium, uint64_t seat)
{
    static const mg_hold blank;
    mg_seat_counters counters = mg_seat_read_counters(medium, seat);
    mg_medium_write(medium, FIELD(seat, card), &blank, sizeof blank);
    for (; counters.used; counters.used--)
        mg_medium_write(medium, mg_hold_at(&medium->header, seat, counters.used - 1), &blank,
                        sizeof blank);
    mg_seat_write_counters(medium, seat, &counters);
    mg_medium_write(medium, FIELD(seat, closed), &blank, sizeof blank);
}
