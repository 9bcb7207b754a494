/* Public handles are numbers into one table, with a generation, so that a freed or made-up handle
 * is an error and not a crash. Any thread may use the table; looking up takes no lock. */
#ifndef MG_UTIL_HANDLE_H
#define MG_UTIL_HANDLE_H

enum mg_handle_kind { MG_HANDLE_QUEUE = 1, MG_HANDLE_REQUEST, MG_HANDLE_HALO };

int mg_handle_create(enum mg_handle_kind kind, void *object, void **handle);
/* Null unless the handle is a live one of this kind. */
void *mg_handle_find(enum mg_handle_kind kind, const void *handle);
void mg_handle_destroy(const void *handle);

#endif
