/* The stream of a copier. Each function has finished its work when it returns. Only the kernel for
 * small copies stays for some microseconds more (kernel/pack.h). */
#pragma once

#include "backend/device.h"

typedef struct mg_copy_stream {
    mg_device *device;
    double timeout; /* seconds, or 0 */
    mg_region mailbox;
    uint64_t serial;   /* of the last small job */
    uint64_t launched; /* the serial of the kernel's first job, until the next launch is weighed */
    uint32_t backoff, jobs_to_skip;
    bool may_linger;
} mg_copy_stream;

/* It takes the device. mg_copy_stream_close must follow, whatever the result. */
int mg_copy_stream_open(mg_copy_stream *stream, mg_device *device, double timeout);
void mg_copy_stream_close(mg_copy_stream *stream);

/* The addresses are the stream's. With a layout, `packed` is aligned to 8 bytes and has room for a
 * whole last word. `crosses_bus` says that a side is host memory. */
int mg_copy_stream_move(mg_copy_stream *stream, mg_pack_job job, bool crosses_bus);
int mg_copy_stream_reduce(mg_copy_stream *stream, const mg_combination *job);
/* Ends a kernel that lingers, and waits for that. */
int mg_copy_stream_drain(mg_copy_stream *stream);
/* Tells a kernel that lingers that the host is in an MPI call. Returns whether there is one. */
bool mg_copy_stream_keep_awake(mg_copy_stream *stream);
