/* Maps the pool's dax device or file, and reads the coherence settings. */
#ifndef MG_CXL_MEDIUM_H
#define MG_CXL_MEDIUM_H

#include <limits.h>

#include "cxl/layout.h"
#include "util/error.h"

typedef struct mg_medium {
    char path[PATH_MAX];
    int descriptor;
    bool is_device;
    uint64_t bytes, alignment, kernel;
    char *mapping;
    uint64_t mapped;
    mg_lines lines;
    mg_pool_header header;
} mg_medium;

/* Call mg_medium_close after either, even on an error. The first only opens the file. The second
 * also checks the header and maps the pool. */
int mg_medium_find(mg_medium *self, const char *path, int flags);
int mg_medium_open(mg_medium *self, const char *path, int flags);
void mg_medium_close(mg_medium *self);
/* Maps the first `bytes`, replacing any earlier mapping. */
int mg_medium_map(mg_medium *self, uint64_t bytes);
int mg_medium_check_header(mg_medium *self);

/* These read and write whole records, with the needed flushes. Each 8-byte word is atomic. */
void mg_medium_read(const mg_medium *self, uint64_t at, void *data, uint64_t bytes);
void mg_medium_write(const mg_medium *self, uint64_t at, const void *data, uint64_t bytes);

/* A file lock on one byte shows that its process is alive. The first call tells whether another
 * open file on this machine holds the lock. */
bool mg_medium_is_locked(const mg_medium *self, uint64_t byte);
bool mg_medium_lock(const mg_medium *self, uint64_t byte, bool locks);

/* These read an environment variable: a number from `least` to `most`, or the index of one of the
 * null-terminated `words`. An unset variable leaves `value` as it is. */
int mg_cxl_number(const char *name, uint64_t least, uint64_t most, uint64_t *value);
int mg_cxl_choice(const char *name, const char *const words[], int *value);

#endif
