/* Errors: a function returns an MPI error class, and leaves the cause in a per-thread message. */
#pragma once

#include <mpi.h>

enum { MG_MESSAGE_BYTES = 1024 };

/* It is cold, so that the code for errors lies apart from the rest. */
void mg_message_set(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
const char *mg_message(void);

/* Sets the message, which may quote the previous one, and evaluates to the error class. */
#define MG_FAIL(error_class, ...) (mg_message_set(__VA_ARGS__), (error_class))
#define MG_NO_MEMORY() MG_FAIL(MPI_ERR_NO_MEM, "out of host memory")

/* Returns from the calling function on an error. Use it only where there is nothing to undo. */
#define MG_TRY(call)                                                                               \
    do {                                                                                           \
        const int mg_status = (call);                                                              \
        if (__builtin_expect(mg_status != MPI_SUCCESS, 0))                                         \
            return mg_status;                                                                      \
    } while (0)

/* Makes the call unless `status` holds an error, and keeps its result there. This is for a function
 * that must reach its end, to undo something or to raise the error. */
#define MG_THEN(status, call) ((status) = (status) == MPI_SUCCESS ? (call) : (status))
