/* The table of operations that a transport has. ipc/ reaches the ranks of this node, and ofi/ those
 * of other nodes. A transport sets up the memory that a kernel's connections use
 * (kernel/prims/conn.h), and carries control messages. No message of the program passes through
 * these operations. */
#pragma once

#include "backend/pool.h"
#include "transport/config.h"

enum { MG_MAX_NET_PAIRS = 16384 };

/* Where one side of an inter-node pair or channel takes data and signals. */
typedef struct mg_net_address {
    uint64_t data, data_key;
    uint64_t page, page_key;
    uint64_t signal; /* a word of the page */
    /* A flagged receiver's first flag word. A zero-copy sender's word for the CTS, through which
     * the NIC adds to its trigger counter. */
    uint64_t word, word_key;
} mg_net_address;

/* How a pair will be used. */
typedef struct mg_pair_usage {
    /* The pairs with the same number here, other than 0, go in one direction and always start and
     * end together. All are matched before any is used. */
    uint32_t group;
    bool mutual;         /* a pair in the other direction starts and ends with it */
    bool shares_link;    /* so much goes with it that its bytes cost more than its latency */
    bool is_registrable; /* its buffer, as in mg_location */
} mg_pair_usage;

/* What one side of a persistent pair tells the other about itself. It is sent as plain bytes. */
typedef struct mg_side {
    uint64_t id;
    uint64_t bytes;
    uint64_t starts;      /* in a release */
    uint64_t slice_bytes; /* a sender's choice, or 0 for the usual */
    int32_t tag;
    uint32_t signature; /* of the persistent collective that it belongs to, or 0 */
    int32_t error;      /* that has failed its match */
    bool ready;         /* it is a ready send */
    mg_pair_usage usage;
    mg_remote buffer;     /* in no memory if peers cannot map it */
    char *buffer_address; /* null if it has a layout */

    /* The transport sets these. */
    uint16_t route;
    bool at_limit;     /* its error is that the queue has MG_MAX_NET_PAIRS inter-node pairs */
    int32_t wait_flag; /* or -1 */
    union {
        struct {
            mg_remote slices; /* a receiver's bounce buffers follow them */
            char *slices_address;
        };
        mg_net_address net;
    };
} mg_side;

typedef struct mg_transport mg_transport;

/* What a transport holds for one side of a pair starts with this. */
typedef struct mg_pair_end {
    mg_transport *transport;
    mg_piece slices;
    bool by_copy_engine; /* it is a receive, and a copy engine moves its data */
} mg_pair_end;

/* What a transport needs of its queue. */
typedef struct mg_transport_owner {
    mg_device_state *dev;
    mg_pool *slices;                                     /* zeroed memory for the state of pairs */
    void (*wake)(void *context, enum mg_ctrl_line line); /* there is something for `receive` */
    void *context;
} mg_transport_owner;

/* Bits that are never cleared. In the end every rank hears of all but the first. */
enum mg_peer_state {
    MG_LEAVING = 1,   /* it is freeing the queue */
    MG_LINGERING = 2, /* and has long waited for the others */
    MG_FAILED = 4,
    MG_BROKEN = 8, /* some rank is dead or out of reach, or has gone without the others */
};

/* None of them waits for a peer. Any thread may call them, unless a comment says otherwise. Those
 * marked optional are null where a transport has nothing to do. */
typedef struct mg_transport_ops {
    /* Writes the channels that it has from the start into the device state. */
    int (*start)(mg_transport *self, const mg_transport_owner *owner);
    /* Optional. Ends all traffic. Pairs can still be closed. */
    void (*stop)(mg_transport *self);
    void (*close)(mg_transport *self);

    /* Gives a step the channel of its peer, which direct calls can use at once. For a wildcard, it
     * prepares for peers that it has not heard from. */
    int (*route)(mg_transport *self, mg_step *step, bool direct);
    /* Optional. The same ahead of use. Call it again until the peer has `answered`. */
    int (*connect)(mg_transport *self, int rank, bool *answered);
    /* Optional. The thread that uses the queue is about to launch the start of a direct call. */
    void (*expect_direct)(mg_transport *self, const mg_step *step, bool captured);

    /* Optional. Lets the NIC reach an allocation, for direct calls. */
    int (*register_buffer)(mg_transport *self, const char *start, uint64_t bytes, void **token);
    void (*deregister_buffer)(mg_transport *self, void *token);

    /* One thread at a time opens, joins, releases and closes pairs. The step has its size and
     * slices. `sender` is null at the sender; the receiver chooses the route. If `end` is set, it
     * must be closed whatever the result. */
    int (*open_pair)(mg_transport *self, mg_step *step, mg_side *mine, const mg_side *sender,
                     mg_pair_end **end);
    /* Completes the step. A sender that cannot map the receiver's buffer changes its route instead.
     * The stream may use a collective's inter-node pair before this, whose step it leaves alone. */
    int (*join_pair)(mg_pair_end *end, mg_step *step, const mg_side *theirs);
    /* Optional. As expect_direct, for a send's start or a receive's wait. */
    void (*expect_pair)(mg_pair_end *end, const mg_step *step, bool captured);
    /* Optional. After its last use. Call it again until it says that nothing more goes to the peer.
     */
    bool (*finish_pair)(mg_pair_end *end);
    /* Optional. Lets go of the peer's buffer, which the peer may then free. */
    void (*release_buffer)(mg_pair_end *end);
    void (*close_pair)(mg_pair_end *end);

    /* Control messages to one peer arrive in order. One thread at a time receives on a line. On the
     * service line, that also sets up the channels that peers ask for. */
    int (*send)(mg_transport *self, enum mg_ctrl_line line, int rank, const void *msg,
                uint32_t bytes);
    bool (*receive)(mg_transport *self, enum mg_ctrl_line line, int *rank, void *msg,
                    uint32_t bytes);

    void (*announce)(mg_transport *self, enum mg_peer_state state);
    /* Returns `rank`, or any for MG_ANY, if that peer will set nothing more up. Otherwise -1. */
    int (*find_lost)(mg_transport *self, int rank);
    /* Returns the error that the queue must fail with, if there is one. */
    int (*check)(mg_transport *self);
    /* Only for the network. After a failure, it waits until peers can no longer write to the
     * program's buffers. */
    void (*revoke)(mg_transport *self);
    /* Only for the network. The second is finish_pair for all traffic, and needs an idle stream. */
    bool (*is_broken)(mg_transport *self);
    bool (*finish)(mg_transport *self);

    /* The name in reports of the path to that peer. */
    const char *(*name_path)(const mg_transport *self, int rank);
    /* Sets the keys about the transport and, unless `rank` is MG_ANY, about the path to that peer.
     */
    void (*describe)(mg_transport *self, int rank, MPI_Info info);
} mg_transport_ops;

struct mg_transport {
    const mg_transport_ops *ops;
    uint32_t channels;        /* the most for direct calls */
    bool counted;             /* as in each of those */
    uint64_t zero_copy_bytes; /* the least for which register_buffer pays, or UINT64_MAX */
    mg_net_status *status;    /* the network's, for the stream */
};

/* Collective. All ranks succeed or all fail. If the transport is set, it must be closed either way.
 */
int mg_ipc_open(mg_bootstrap *bootstrap, mg_device *device, const mg_settings *settings,
                mg_config *config, mg_transport **transport);
int mg_ofi_open(mg_bootstrap *bootstrap, mg_device *device, const mg_settings *settings,
                const mg_config *config, mg_transport **transport);
/* Local. It too must be closed either way. */
int mg_ipc_open_side(const mg_transport *main_node, mg_device *device, const mg_settings *settings,
                     mg_config *config, mg_transport **transport);
