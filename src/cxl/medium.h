/* A dax device or a file, mapped, with the settings of its coherence. */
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

/* Both need mg_medium_close, whatever the result. The first does not look inside; the second maps a
 * pool whose header is right. */
int mg_medium_find(mg_medium *self, const char *path, int flags);
int mg_medium_open(mg_medium *self, const char *path, int flags);
void mg_medium_close(mg_medium *self);
/* Its first bytes, in the place of any earlier mapping. */
int mg_medium_map(mg_medium *self, uint64_t bytes);
int mg_medium_check_header(mg_medium *self);

/* Whole records, fresh and published. Each word moves at once. */
void mg_medium_read(const mg_medium *self, uint64_t at, void *data, uint64_t bytes);
void mg_medium_write(const mg_medium *self, uint64_t at, const void *data, uint64_t bytes);

/* A byte's file lock stands for something that ends with its process. Whether another open file of
 * this machine has it: */
bool mg_medium_is_locked(const mg_medium *self, uint64_t byte);
bool mg_medium_lock(const mg_medium *self, uint64_t byte, bool locks);

/* A setting's number from `least` to `most`, or one of the words, which end with a null. */
int mg_cxl_number(const char *name, uint64_t least, uint64_t most, uint64_t *value);
int mg_cxl_choice(const char *name, const char *const words[], int *value);

#endif
