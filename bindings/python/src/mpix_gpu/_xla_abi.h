/* The part of the binary interface of XLA's FFI that the handlers use.
 * With it the package builds without JAX. test/xla/abi.h compares it with the installed header. */
#ifndef MPIX_GPU_XLA_ABI_H
#define MPIX_GPU_XLA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { MG_XLA_MAJOR = 0, MG_XLA_MINOR = 3 };
enum { MG_XLA_METADATA = 1, MG_XLA_EXECUTE = 3, MG_XLA_FAILED_PRECONDITION = 9 };
enum { MG_XLA_COMMAND_BUFFER_COMPATIBLE = 1 };

/* Most structures start with this. */
typedef struct mg_xla_header {
    size_t bytes;
    struct mg_xla_extension *extension;
} mg_xla_header;

typedef struct mg_xla_version {
    mg_xla_header header;
    int major, minor;
} mg_xla_version;

typedef struct mg_xla_metadata {
    size_t bytes;
    mg_xla_version version;
    uint32_t traits;
} mg_xla_metadata;

typedef struct mg_xla_extension {
    size_t bytes;
    int kind;
    void *next;
    mg_xla_metadata *metadata; /* only with the kind MG_XLA_METADATA */
} mg_xla_extension;

typedef struct mg_xla_error_query {
    mg_xla_header header;
    const char *message;
    int code;
} mg_xla_error_query;

typedef struct mg_xla_stream_query {
    mg_xla_header header;
    void *context, *stream;
} mg_xla_stream_query;

/* Each function returns an error, or null. */
typedef struct mg_xla_api {
    mg_xla_header header;
    mg_xla_version version;
    void *internal;
    void *(*create_error)(mg_xla_error_query *);
    void *unused[3];
    void *(*get_stream)(mg_xla_stream_query *);
} mg_xla_api;

typedef struct mg_xla_buffer {
    mg_xla_header header;
    int dtype;
    void *data;
} mg_xla_buffer;

typedef struct mg_xla_array {
    int dtype;
    size_t length;
    const void *data;
} mg_xla_array;

typedef struct mg_xla_buffers {
    mg_xla_header header;
    int64_t count;
    void *kinds;
    mg_xla_buffer **items;
} mg_xla_buffers;

typedef struct mg_xla_attributes {
    mg_xla_header header;
    int64_t count;
    void *kinds, *names;
    mg_xla_array **items;
} mg_xla_attributes;

typedef struct mg_xla_frame {
    mg_xla_header header;
    const mg_xla_api *api;
    void *context;
    int stage;
    mg_xla_buffers operands, results;
    mg_xla_attributes attributes;
} mg_xla_frame;

#endif
