/* What the ranks of a queue agree on before they allocate anything. */
#ifndef MG_TRANSPORT_TERMS_H
#define MG_TRANSPORT_TERMS_H

#include "device/device.h"
#include "util/together.h"

typedef struct mg_terms {
    enum mg_memory memory; /* of the channels: device memory if every rank may try IPC */
    uint32_t lanes;        /* most of one message, and most blocks of one copy */
    uint32_t pipe_lanes;   /* the same, down to a power of two */
    uint64_t chunk_bytes;
    bool bells;       /* the stream, not a kernel, waits for persistent requests */
    bool takes_turns; /* some ranks share a GPU without MPS */
} mg_terms;

/* Collective. All ranks get the same terms, or the same error. */
int mg_terms_agree(mg_company *company, const mg_device *device, const mg_settings *settings,
                   mg_terms *terms);

#endif
