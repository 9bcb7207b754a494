#include "transport/node/mail.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/error.h"
#include "util/pause.h"

enum { BOX_LETTERS = 64 };

typedef struct box {
    _Alignas(64) _Atomic uint64_t written;
    _Alignas(64) _Atomic uint64_t read;
    _Alignas(64) char letters[BOX_LETTERS][MG_LETTER_BYTES];
} box;

/* A rank's segment. */
typedef struct office {
    _Atomic uint32_t knocks[MG_LINES];
    _Atomic uint32_t left, failed, given_up;
    box from[][MG_LINES];
} office;

typedef struct held_letter {
    STAILQ_ENTRY(held_letter) link;
    uint32_t bytes;
    char text[MG_LETTER_BYTES];
} held_letter;

struct mg_mail {
    int rank, size;
    struct {
        mg_region segment;
        STAILQ_HEAD(, held_letter) held[MG_LINES];
    } peers[];
};

static office *office_of(const mg_mail *mail, int peer)
{
    return (office *)mail->peers[peer].segment.host;
}

int mg_mail_create(int rank, int size, mg_mail **mail, mg_region_name *name)
{
    mg_mail *self = calloc(1, sizeof *self + (size_t)size * sizeof *self->peers);
    if (!self)
        return MG_NO_MEMORY();
    self->rank = rank;
    self->size = size;
    for (int peer = 0; peer < size; peer++)
        for (int line = 0; line < MG_LINES; line++)
            STAILQ_INIT(&self->peers[peer].held[line]);
    const int status =
        mg_segment_create(MG_MEMORY_SHARED, sizeof(office) + (size_t)size * MG_LINES * sizeof(box),
                          &self->peers[rank].segment);
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    *name = self->peers[rank].segment.name;
    *mail = self;
    return MPI_SUCCESS;
}

int mg_mail_connect(mg_mail *mail, int peer, const mg_region_name *name)
{
    return peer == mail->rank ? MPI_SUCCESS : mg_segment_open(name, &mail->peers[peer].segment);
}

static void drop_first_held(mg_mail *mail, enum mg_line line, int peer)
{
    held_letter *first = STAILQ_FIRST(&mail->peers[peer].held[line]);
    STAILQ_REMOVE_HEAD(&mail->peers[peer].held[line], link);
    free(first);
}

void mg_mail_destroy(mg_mail *mail)
{
    for (int peer = 0; peer < mail->size; peer++) {
        for (enum mg_line line = 0; line < MG_LINES; line++)
            while (!STAILQ_EMPTY(&mail->peers[peer].held[line]))
                drop_first_held(mail, line, peer);
        mg_segment_close(&mail->peers[peer].segment);
    }
    free(mail);
}

static void knock(office *door, enum mg_line line)
{
    door->knocks[line]++;
    syscall(SYS_futex, &door->knocks[line], FUTEX_WAKE, 1, NULL, NULL, 0);
}

static bool deliver(mg_mail *mail, enum mg_line line, int peer, const void *letter, uint32_t bytes)
{
    box *to = &office_of(mail, peer)->from[mail->rank][line];
    const uint64_t written = to->written;
    if (written - to->read == BOX_LETTERS)
        return false;
    memcpy(to->letters[written % BOX_LETTERS], letter, bytes);
    to->written = written + 1;
    knock(office_of(mail, peer), line);
    return true;
}

int mg_mail_send(mg_mail *mail, enum mg_line line, int peer, const void *letter, uint32_t bytes)
{
    if (STAILQ_EMPTY(&mail->peers[peer].held[line]) && deliver(mail, line, peer, letter, bytes))
        return MPI_SUCCESS;
    held_letter *held = malloc(sizeof *held);
    if (!held)
        return MG_NO_MEMORY();
    held->bytes = bytes;
    memcpy(held->text, letter, bytes);
    STAILQ_INSERT_TAIL(&mail->peers[peer].held[line], held, link);
    return MPI_SUCCESS;
}

bool mg_mail_flush(mg_mail *mail, enum mg_line line)
{
    bool empty = true;
    for (int peer = 0; peer < mail->size; peer++) {
        const held_letter *first;
        while ((first = STAILQ_FIRST(&mail->peers[peer].held[line])) &&
               deliver(mail, line, peer, first->text, first->bytes))
            drop_first_held(mail, line, peer);
        empty &= !first;
    }
    return empty;
}

bool mg_mail_receive(mg_mail *mail, enum mg_line line, int peer, void *letter, uint32_t bytes)
{
    box *from = &office_of(mail, mail->rank)->from[peer][line];
    const uint64_t read = from->read;
    if (from->written == read)
        return false;
    memcpy(letter, from->letters[read % BOX_LETTERS], bytes);
    from->read = read + 1;
    return true;
}

uint32_t mg_mail_knocks(const mg_mail *mail, enum mg_line line)
{
    return office_of(mail, mail->rank)->knocks[line];
}

void mg_mail_sleep(mg_mail *mail, enum mg_line line, uint32_t seen, uint64_t most_ns)
{
    const struct timespec most = {(time_t)(most_ns / MG_NS_PER_SECOND),
                                  (long)(most_ns % MG_NS_PER_SECOND)};
    syscall(SYS_futex, &office_of(mail, mail->rank)->knocks[line], FUTEX_WAIT, seen, &most, NULL,
            0);
}

void mg_mail_wake(mg_mail *mail, enum mg_line line)
{
    knock(office_of(mail, mail->rank), line);
}

void mg_mail_leave(mg_mail *mail)
{
    office_of(mail, mail->rank)->left = true;
}

void mg_mail_fail(mg_mail *mail)
{
    office_of(mail, mail->rank)->failed = true;
}

bool mg_mail_is_lost(const mg_mail *mail, int peer)
{
    return office_of(mail, peer)->failed || office_of(mail, peer)->left;
}

void mg_mail_give_up(mg_mail *mail)
{
    office_of(mail, mail->rank)->given_up = true;
}

bool mg_mail_any_gave_up(const mg_mail *mail)
{
    for (int peer = 0; peer < mail->size; peer++)
        if (office_of(mail, peer)->given_up)
            return true;
    return false;
}

/* Signal 0 only asks, but finds a process until its parent has waited for it. */
static bool has_ended(pid_t pid)
{
    struct pollfd process = {.fd = -1, .events = POLLIN};
#ifdef SYS_pidfd_open
    process.fd = (int)syscall(SYS_pidfd_open, pid, 0);
#endif
    if (process.fd < 0)
        return kill(pid, 0) && errno == ESRCH;
    const bool ended = poll(&process, 1, 0) == 1;
    close(process.fd);
    return ended;
}

enum mg_presence mg_mail_presence(const mg_mail *mail, int peer)
{
    /* In this order, since a rank may leave and then end. */
    const bool ended = peer != mail->rank && has_ended(mail->peers[peer].segment.name.file.pid);
    return office_of(mail, peer)->left ? MG_LEFT : ended ? MG_DEAD : MG_PRESENT;
}
