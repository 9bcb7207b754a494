/* Finds or takes a host's seat: its slot in the pool.
 * A host's processes take turns under a file lock, so other hosts see them as one writer. */
#ifndef MG_CXL_SEATS_H
#define MG_CXL_SEATS_H

#include "cxl/medium.h"

typedef struct mg_host {
    mg_card card;
    uint64_t seat;
} mg_host;

/* The host's name is MPIX_CXL_HOST, or else the machine's name. */
void mg_host_identify(const mg_medium *medium, mg_host *host);
int mg_host_lock(const mg_medium *medium, const mg_host *host);
void mg_host_unlock(const mg_medium *medium, const mg_host *host);

/* Both need the lock. The first finds the host's seat, or takes one. The second checks that the
 * seat is still the host's, in the same pool. */
int mg_host_sit(const mg_medium *medium, mg_host *host);
int mg_host_verify(const mg_medium *medium, const mg_host *host);

/* Returns false if the seat is empty. The name is made printable. */
bool mg_seat_card(const mg_medium *medium, uint64_t seat, mg_card *card);
mg_seat_counters mg_seat_read_counters(const mg_medium *medium, uint64_t seat);
void mg_seat_write_counters(const mg_medium *medium, uint64_t seat,
                            const mg_seat_counters *counters);
/* Frees the seat and all its holds. Its host must be down. */
void mg_seat_vacate(const mg_medium *medium, uint64_t seat);

/* Terminates a name that was read from the pool, and replaces its unprintable characters. */
void mg_name_tidy(char name[MG_POOL_NAME]);

#endif
