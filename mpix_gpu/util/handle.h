/* The table of public handles. A handle is an index with a generation, so a freed or invalid one is
 * an error and not a crash. Any thread may use the table, and a look-up takes no lock. */
#pragma once

enum mg_handle_kind { MG_HANDLE_QUEUE = 1, MG_HANDLE_REQUEST, MG_HANDLE_HALO };

int mg_handle_create(enum mg_handle_kind kind, void *object, void **handle);
/* Returns null unless the handle is a live one of this kind. */
void *mg_handle_find(enum mg_handle_kind kind, const void *handle);
void mg_handle_destroy(const void *handle);
/* These two take no lock. The first makes a handle invalid, but keeps its entry and its object. The
 * second returns another handle for them. */
void mg_handle_revoke(const void *handle);
void *mg_handle_reissue(const void *revoked);
