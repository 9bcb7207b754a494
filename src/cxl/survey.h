/* What the hosts hold, read from the pool and checked. */
#ifndef MG_CXL_SURVEY_H
#define MG_CXL_SURVEY_H

#include "cxl/seats.h"

#define MG_ALL_SEATS UINT64_MAX

typedef struct mg_finding {
    mg_hold hold;
    uint32_t seat, index;
} mg_finding;

typedef struct mg_survey {
    mg_finding *findings; /* by page, and then by id */
    size_t count, room;
} mg_survey;

/* Replaces the findings by one seat's holds, or all seats'. The latter leaves out the bequests
 * whose heir is gone. */
int mg_survey_take(mg_survey *self, const mg_medium *medium, uint64_t seat);
void mg_survey_destroy(mg_survey *self);
/* A hold that is not tentative, or null. */
const mg_finding *mg_survey_find(const mg_survey *self, const char *name);
/* The first of so many free pages in a row, or else 0 and the most that there are. */
uint64_t mg_survey_fit(const mg_survey *self, const mg_pool_header *header, uint64_t pages,
                       uint64_t *most);

#endif
