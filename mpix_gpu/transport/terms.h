/* What the ranks of a queue agree on before they allocate anything. */
#ifndef MG_TRANSPORT_TERMS_H
#define MG_TRANSPORT_TERMS_H

#include "device/device.h"
#include "transport/tiers.h"
#include "util/together.h"

enum { MG_LETTER_BYTES = 320, MG_MOST_FAR_CHANNELS = 1024 };

/* Letters go between the ranks' service threads, or between their watchdogs. */
enum mg_line { MG_LINE_SERVICE, MG_LINE_WATCH, MG_LINES };

typedef struct mg_terms {
    enum mg_memory memory;  /* of the near channels: device memory if every rank may try IPC */
    uint32_t lanes;         /* most of one message, and most blocks of one copy */
    uint32_t pipe_lanes;    /* the same, down to a power of two */
    bool bells;             /* the stream, not a kernel, waits for persistent requests */
    bool has_bells;         /* for that, or for copy engines */
    uint64_t engine_bytes;  /* from which those move a message: the least that any rank has set */
    bool takes_turns;       /* some ranks share a GPU without MPS */
    bool has_network;       /* some ranks are far from each other, or a setting says so */
    bool checks, wraps;     /* some rank has MPIX_GPU_CHECK, or MPIX_GPU_WRAP */
    bool has_gpu, has_host; /* among the streams */
    int max_peers;          /* the least of any rank, and no more than direct calls can have */
    mg_tiers tiers;
    bool loopback; /* that reaches them all */

    /* These differ from rank to rank. */
    int rank, size;
    int *near, near_count; /* the ranks that share memory with this one, itself too, in order */
    uint64_t chunk_bytes;  /* of their pipes */
    uint64_t machine;      /* the same number for the ranks under one kernel */
    int machine_index, machine_size;
} mg_terms;

/* Collective. All ranks succeed or all fail, and mg_terms_destroy must follow either way. */
int mg_terms_agree(mg_company *company, const mg_device *device, const mg_settings *settings,
                   mg_terms *terms);
void mg_terms_destroy(mg_terms *terms);

/* A rank's place in `near`, or -1 if it is far. */
int mg_terms_find_near(const mg_terms *terms, int rank);

#endif
