/* Makes a collective in its blocking, nonblocking or persistent form, and on a GPU in a graph too:
 * OK(IN_FORM(&self, Bcast, Ibcast, , arguments...)), form_run(&self), the checks, form_free(&self).
 */
#ifndef TEST_FORMS_H
#define TEST_FORMS_H

#include "support.h"

typedef struct form {
    enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } kind;
    bool captures;
    bool repeats; /* a second run gives the same result, so a request or a graph has one */
    MPIX_GpuRequest request;
    void *graph;
} form;

/* It is the same on every rank. */
form draw_form(uint64_t *seed, bool repeats);

/* Begins the capture, unless the call makes a persistent request. */
void form_begin(const form *self);
/* The arguments end before the queue. The suffix is _c or nothing. */
#define IN_FORM(self, name, nonblocking, suffix, ...)                                              \
    (form_begin(self),                                                                             \
     (self)->kind == BLOCKING ? MPIX_Gpu##name##suffix(__VA_ARGS__, QUEUE)                         \
     : (self)->kind == NONBLOCKING                                                                 \
         ? MPIX_Gpu##nonblocking##suffix(__VA_ARGS__, QUEUE, &(self)->request)                     \
         : MPIX_Gpu##name##_init##suffix(__VA_ARGS__, QUEUE, MPI_INFO_NULL, &(self)->request))
/* Enqueues all that remains. */
void form_run(form *self);
/* Waits for the queue. */
void form_free(form *self);

#endif
