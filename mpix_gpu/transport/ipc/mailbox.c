/* Each rank has a segment of shared memory, with a box for each sender and line. The segment has
 * all that a second time, for the side queue. */
#include "transport/ipc/mailbox.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "util/error.h"

enum { BOX_MSGS = 64 };

typedef struct box {
    _Alignas(64) _Atomic uint64_t written;
    _Alignas(64) _Atomic uint64_t read;
    _Alignas(64) char msgs[BOX_MSGS][MG_CTRL_MSG_BYTES];
} box;

typedef struct peer_part {
    _Atomic uint32_t restrictions;
    box boxes[MG_LINES];
} peer_part;

typedef struct mailbox_segment {
    _Atomic uint32_t wakeups[MG_LINES];
    _Atomic uint32_t flags;
    mg_setup_record setup;
    peer_part from[];
} mailbox_segment;

typedef struct held_msg {
    STAILQ_ENTRY(held_msg) link;
    uint32_t bytes;
    char text[MG_CTRL_MSG_BYTES];
} held_msg;

struct mg_mailbox {
    int rank, size;
    size_t offset;    /* in each segment */
    mg_mailbox *side; /* null in that one, which borrows the segments and the processes */
    pthread_mutex_t locks[MG_LINES]; /* for sending; they need not be destroyed */
    struct {
        mg_region segment;
        mg_process *process;
        STAILQ_HEAD(, held_msg) held[MG_LINES];
    } peers[];
};

static mailbox_segment *segment_of(const mg_mailbox *mailbox, int peer)
{
    return (mailbox_segment *)(mailbox->peers[peer].segment.host + mailbox->offset);
}

static mg_mailbox *allocate(int rank, int size, size_t offset)
{
    mg_mailbox *self = calloc(1, sizeof *self + (size_t)size * sizeof *self->peers);
    if (!self)
        return NULL;
    self->rank = rank;
    self->size = size;
    self->offset = offset;
    for (int line = 0; line < MG_LINES; line++) {
        pthread_mutex_init(&self->locks[line], NULL);
        for (int peer = 0; peer < size; peer++)
            STAILQ_INIT(&self->peers[peer].held[line]);
    }
    return self;
}

int mg_mailbox_create(int rank, int size, mg_mailbox **mailbox, mg_mailbox_name *name)
{
    const size_t bytes = sizeof(mailbox_segment) + (size_t)size * sizeof(peer_part);
    mg_mailbox *self = allocate(rank, size, 0);
    if (!self)
        return MG_NO_MEMORY();
    self->side = allocate(rank, size, bytes);
    int status = self->side
                     ? mg_segment_create(MG_MEMORY_SHARED, 2 * bytes, &self->peers[rank].segment)
                     : MG_NO_MEMORY();
    MG_THEN(status, mg_process_acquire(NULL, &self->peers[rank].process));
    if (status != MPI_SUCCESS) {
        mg_mailbox_destroy(self);
        return status;
    }
    *name = (mg_mailbox_name){self->peers[rank].segment.name,
                              *mg_process_name(self->peers[rank].process)};
    *mailbox = self;
    return mg_mailbox_connect(self, rank, name);
}

int mg_mailbox_connect(mg_mailbox *mailbox, int peer, const mg_mailbox_name *name)
{
    if (peer != mailbox->rank) {
        MG_TRY(mg_segment_open(&name->segment, &mailbox->peers[peer].segment));
        MG_TRY(mg_process_acquire(&name->process, &mailbox->peers[peer].process));
    }
    mailbox->side->peers[peer].segment = mailbox->peers[peer].segment;
    mailbox->side->peers[peer].process = mailbox->peers[peer].process;
    return MPI_SUCCESS;
}

mg_mailbox *mg_mailbox_side(const mg_mailbox *mailbox)
{
    return mailbox->side;
}

mg_process *mg_mailbox_process(const mg_mailbox *mailbox, int peer)
{
    return mailbox->peers[peer].process;
}

mg_process *mg_mailbox_own_process(const mg_mailbox *mailbox)
{
    return mailbox->peers[mailbox->rank].process;
}

static void drop_first_held(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer)
{
    held_msg *first = STAILQ_FIRST(&mailbox->peers[peer].held[line]);
    STAILQ_REMOVE_HEAD(&mailbox->peers[peer].held[line], link);
    free(first);
}

static void deallocate(mg_mailbox *mailbox)
{
    for (int peer = 0; mailbox && peer < mailbox->size; peer++)
        for (enum mg_ctrl_line line = 0; line < MG_LINES; line++)
            while (!STAILQ_EMPTY(&mailbox->peers[peer].held[line]))
                drop_first_held(mailbox, line, peer);
    free(mailbox);
}

void mg_mailbox_destroy(mg_mailbox *mailbox)
{
    for (int peer = 0; peer < mailbox->size; peer++) {
        mg_segment_close(&mailbox->peers[peer].segment);
        mg_process_release(mailbox->peers[peer].process);
    }
    deallocate(mailbox->side);
    deallocate(mailbox);
}

/* The count comes first, so that the thread finds which of its mailboxes has woken it. */
static void wake(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer)
{
    segment_of(mailbox, peer)->wakeups[line]++;
    mg_process_wake(mailbox->peers[peer].process, line);
}

static bool deliver(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, const void *msg,
                    uint32_t bytes)
{
    box *to = &segment_of(mailbox, peer)->from[mailbox->rank].boxes[line];
    const uint64_t written = to->written;
    if (written - to->read == BOX_MSGS)
        return false;
    memcpy(to->msgs[written % BOX_MSGS], msg, bytes);
    to->written = written + 1;
    wake(mailbox, line, peer);
    return true;
}

/* The line's own thread is woken to try again. */
static int hold(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, const void *msg,
                uint32_t bytes)
{
    held_msg *held = malloc(sizeof *held);
    if (!held)
        return MG_NO_MEMORY();
    held->bytes = bytes;
    memcpy(held->text, msg, bytes);
    STAILQ_INSERT_TAIL(&mailbox->peers[peer].held[line], held, link);
    mg_mailbox_wake(mailbox, line);
    return MPI_SUCCESS;
}

int mg_mailbox_send(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, const void *msg,
                    uint32_t bytes)
{
    pthread_mutex_lock(&mailbox->locks[line]);
    const bool sent =
        STAILQ_EMPTY(&mailbox->peers[peer].held[line]) && deliver(mailbox, line, peer, msg, bytes);
    const int status = sent ? MPI_SUCCESS : hold(mailbox, line, peer, msg, bytes);
    pthread_mutex_unlock(&mailbox->locks[line]);
    return status;
}

bool mg_mailbox_flush(mg_mailbox *mailbox, enum mg_ctrl_line line)
{
    bool empty = true;
    pthread_mutex_lock(&mailbox->locks[line]);
    for (int peer = 0; peer < mailbox->size; peer++) {
        const held_msg *first;
        while ((first = STAILQ_FIRST(&mailbox->peers[peer].held[line])) &&
               deliver(mailbox, line, peer, first->text, first->bytes))
            drop_first_held(mailbox, line, peer);
        empty &= !first;
    }
    pthread_mutex_unlock(&mailbox->locks[line]);
    return empty;
}

bool mg_mailbox_receive(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, void *msg,
                        uint32_t bytes)
{
    box *from = &segment_of(mailbox, mailbox->rank)->from[peer].boxes[line];
    const uint64_t read = from->read;
    if (from->written == read)
        return false;
    memcpy(msg, from->msgs[read % BOX_MSGS], bytes);
    from->read = read + 1;
    return true;
}

uint32_t mg_mailbox_wakeups(const mg_mailbox *mailbox, enum mg_ctrl_line line)
{
    return segment_of(mailbox, mailbox->rank)->wakeups[line];
}

void mg_mailbox_wake(mg_mailbox *mailbox, enum mg_ctrl_line line)
{
    wake(mailbox, line, mailbox->rank);
}

void mg_mailbox_wake_all(mg_mailbox *mailbox, enum mg_ctrl_line line)
{
    for (int peer = 0; peer < mailbox->size; peer++)
        wake(mailbox, line, peer);
}

void mg_mailbox_set(mg_mailbox *mailbox, enum mg_mailbox_flag flag)
{
    segment_of(mailbox, mailbox->rank)->flags |= flag;
    if (mailbox->side && flag & (MG_MAILBOX_LEFT | MG_MAILBOX_FAILED | MG_MAILBOX_UNSERVED))
        segment_of(mailbox->side, mailbox->rank)->flags |= flag;
}

bool mg_mailbox_has(const mg_mailbox *mailbox, int peer, unsigned flags)
{
    return segment_of(mailbox, peer)->flags & flags;
}

void mg_mailbox_restrict(mg_mailbox *mailbox, int peer, enum mg_restriction restriction)
{
    segment_of(mailbox, mailbox->rank)->from[peer].restrictions |= restriction;
    if (restriction == MG_NO_IPC)
        mg_mailbox_set(mailbox, MG_MAILBOX_REFUSES_IPC);
}

bool mg_mailbox_is_restricted(const mg_mailbox *mailbox, int peer, enum mg_restriction restriction)
{
    return restriction & (segment_of(mailbox, mailbox->rank)->from[peer].restrictions |
                          segment_of(mailbox, peer)->from[mailbox->rank].restrictions);
}

mg_setup_record *mg_mailbox_setup_record(const mg_mailbox *mailbox, int peer)
{
    return &segment_of(mailbox, peer)->setup;
}

bool mg_mailbox_is_served(const mg_mailbox *mailbox, int peer)
{
    return !mg_mailbox_has(mailbox, peer, MG_MAILBOX_UNSERVED) &&
           !mg_process_has_ended(mailbox->peers[peer].process);
}

enum mg_presence mg_mailbox_presence(const mg_mailbox *mailbox, int peer)
{
    /* In this order, since a rank may leave and then end. */
    const bool ended = mg_process_has_ended(mailbox->peers[peer].process);
    return segment_of(mailbox, peer)->flags & MG_MAILBOX_LEFT ? MG_LEFT
           : ended                                            ? MG_DEAD
                                                              : MG_PRESENT;
}
