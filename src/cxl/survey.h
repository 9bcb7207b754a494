/* Takes a survey: a validated snapshot of the hosts' holds. */
#ifndef MG_CXL_SURVEY_H
#define MG_CXL_SURVEY_H

#include "cxl/seats.h"

#define MG_ALL_SEATS UINT64_MAX

typedef struct mg_survey_entry {
    mg_hold hold;
    uint32_t seat, index;
} mg_survey_entry;

typedef struct mg_survey {
    mg_survey_entry *entries; /* sorted by page, and then by id */
    size_t count, room;
} mg_survey;

/* Reads one seat's holds, or with MG_ALL_SEATS all of them. The latter leaves out linked holds
 * whose object is gone. */
int mg_survey_take(mg_survey *self, const mg_medium *medium, uint64_t seat);
void mg_survey_destroy(mg_survey *self);
/* Returns a hold of that name that is not tentative, or null. */
const mg_survey_entry *mg_survey_find(const mg_survey *self, const char *name);
/* Returns the first page of a free range of that size. If there is none it returns 0, and `most` is
 * the size of the largest free range. */
uint64_t mg_survey_fit(const mg_survey *self, const mg_pool_header *header, uint64_t pages,
                       uint64_t *most);

#endif
