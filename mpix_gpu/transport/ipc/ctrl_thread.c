/* Gives a turn to each client that has been woken or is due, and then sleeps. */
#include "transport/ipc/ctrl_thread.h"

#include "transport/ipc/mailbox.h"
#include "util/pause.h"
#include "util/thread.h"

#define FULL_MAILBOX_NS UINT64_C(500000)

typedef struct ctrl_thread {
    enum mg_ctrl_line line;
    const char *name;
    pthread_mutex_t lock; /* guards the rest, and is not held during a turn */
    pthread_cond_t turn_ended;
    TAILQ_HEAD(, mg_ctrl_client) clients;
    const mg_ctrl_client *serving;
    pthread_t id; /* while there are clients */
} ctrl_thread;

#define CTRL_THREAD(line, name)                                                                    \
    [line] = {line, name, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,                     \
              .clients = TAILQ_HEAD_INITIALIZER(threads[line].clients)}

static ctrl_thread threads[MG_LINES] = {CTRL_THREAD(MG_LINE_SERVICE, "mpix-gpu-serve"),
                                        CTRL_THREAD(MG_LINE_WATCH, "mpix-gpu-watch")};

static void give_turn(ctrl_thread *self, mg_ctrl_client *client)
{
    self->serving = client;
    pthread_mutex_unlock(&self->lock);
    uint64_t most_ns = client->serve(client->context);
    if (!mg_mailbox_flush(client->mailbox, self->line))
        most_ns = mg_min(most_ns, FULL_MAILBOX_NS);
    client->due_at = most_ns == UINT64_MAX ? UINT64_MAX : mg_clock_ns() + most_ns;
    pthread_mutex_lock(&self->lock);
    self->serving = NULL;
    pthread_cond_broadcast(&self->turn_ended);
}

/* Returns when the next client is due. */
static uint64_t serve_clients(ctrl_thread *self)
{
    const uint64_t now = mg_clock_ns();
    uint64_t due_at = UINT64_MAX;
    mg_ctrl_client *client;
    TAILQ_FOREACH (client, &self->clients, link) {
        if (client->is_leaving)
            continue;
        const uint32_t wakeups = mg_mailbox_wakeups(client->mailbox, self->line);
        if (wakeups != client->wakeups || now >= client->due_at) {
            client->wakeups = wakeups;
            give_turn(self, client);
        }
        due_at = mg_min(due_at, client->due_at);
    }
    return due_at;
}

/* A new first client may have started another thread before this one has seen the last go. */
static bool is_wanted(const ctrl_thread *self)
{
    return !TAILQ_EMPTY(&self->clients) && pthread_equal(self->id, pthread_self());
}

/* The process's word outlives the thread: the last client holds it until it has joined that. */
static void *run(void *argument)
{
    ctrl_thread *self = argument;
    pthread_mutex_lock(&self->lock);
    while (is_wanted(self)) {
        mg_process *process = mg_mailbox_own_process(TAILQ_FIRST(&self->clients)->mailbox);
        const uint32_t wakeups = mg_process_wakeups(process, self->line);
        const uint64_t due_at = serve_clients(self), now = mg_clock_ns();
        pthread_mutex_unlock(&self->lock);
        if (due_at > now)
            mg_process_sleep(process, self->line, wakeups, due_at - now);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

int mg_ctrl_client_add(mg_ctrl_client *client, mg_mailbox *mailbox)
{
    ctrl_thread *self = &threads[client->line];
    pthread_mutex_lock(&self->lock);
    const int status = TAILQ_EMPTY(&self->clients)
                           ? mg_thread_start(&self->id, self->name, run, self)
                           : MPI_SUCCESS;
    if (status == MPI_SUCCESS) {
        client->mailbox = mailbox;
        TAILQ_INSERT_TAIL(&self->clients, client, link);
    }
    pthread_mutex_unlock(&self->lock);
    mg_mailbox_wake(mailbox, client->line);
    return status;
}

void mg_ctrl_client_remove(mg_ctrl_client *client)
{
    ctrl_thread *self = &threads[client->line];
    if (!client->mailbox)
        return;
    pthread_mutex_lock(&self->lock);
    client->is_leaving = true;
    while (self->serving == client)
        pthread_cond_wait(&self->turn_ended, &self->lock);
    TAILQ_REMOVE(&self->clients, client, link);
    const bool was_last = TAILQ_EMPTY(&self->clients);
    const pthread_t id = self->id;
    pthread_mutex_unlock(&self->lock);
    if (client->line == MG_LINE_SERVICE)
        mg_mailbox_set(client->mailbox, MG_MAILBOX_UNSERVED);
    if (was_last) {
        mg_mailbox_wake(client->mailbox, client->line);
        pthread_join(id, NULL);
    }
    client->mailbox = NULL;
}
