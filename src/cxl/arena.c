#include "cxl/arena.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/pause.h"
#include "util/spelling.h"

enum { MOST_TRIES = 2000, LONGEST_BACKOFF_NS = 4000000 };

static int enter(mg_arena *self)
{
    pthread_mutex_lock(&self->lock);
    int status = mg_host_lock(&self->medium, &self->host);
    if (status == MPI_SUCCESS)
        status = self->self ? mg_host_verify(&self->medium, &self->host)
                            : mg_host_sit(&self->medium, &self->host);
    return status;
}

/* Call it after `enter`, even if that failed. */
static int leave(mg_arena *self, int status)
{
    mg_host_unlock(&self->medium, &self->host);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static uint64_t own_hold_at(const mg_arena *self, uint64_t index)
{
    return mg_hold_at(&self->medium.header, self->host.seat, index);
}

static void set_hold(mg_arena *self, mg_hold *hold, uint64_t index, enum mg_hold_state state,
                     uint64_t holder)
{
    hold->holder = (uint64_t)state << MG_STATE_SHIFT | holder;
    mg_medium_write(&self->medium, own_hold_at(self, index), hold, sizeof *hold);
}

static int take_id(mg_arena *self, uint64_t *id)
{
    mg_seat_counters counters = mg_seat_read_counters(&self->medium, self->host.seat);
    if (++counters.serial >> MG_SERIAL_BITS)
        return MG_FAIL(MPI_ERR_OTHER, "the pool %s has run out of ids, or is damaged",
                       self->medium.path);
    mg_seat_write_counters(&self->medium, self->host.seat, &counters);
    *id = (self->host.seat + 1) << MG_SERIAL_BITS | counters.serial;
    return MPI_SUCCESS;
}

static void trim_hold_table(mg_arena *self)
{
    mg_seat_counters counters = mg_seat_read_counters(&self->medium, self->host.seat);
    for (mg_hold last; counters.used; counters.used--) {
        mg_medium_read(&self->medium, own_hold_at(self, counters.used - 1), &last, sizeof last);
        if (last.holder)
            break;
    }
    mg_seat_write_counters(&self->medium, self->host.seat, &counters);
}

void mg_arena_clean(const mg_arena *self, uint64_t at, uint64_t bytes)
{
    mg_lines_invalidate(&self->medium.lines, at, bytes);
    mg_lines_refresh(&self->medium.lines, "release");
}

/* Frees this host's holds whose process is dead, and those that the survey leaves out: they have
 * expired, or their writer died halfway. */
static int sweep(mg_arena *self)
{
    const uint64_t used = mg_seat_read_counters(&self->medium, self->host.seat).used;
    MG_TRY(mg_survey_take(&self->survey, &self->medium, MG_ALL_SEATS));
    uint64_t cleaned = 0;
    bool *stays = calloc(used + 1, sizeof *stays);
    if (!stays)
        return MG_NO_MEMORY();
    for (size_t i = 0; i < self->survey.count; i++) {
        const mg_survey_entry *each = &self->survey.entries[i];
        const uint64_t holder = mg_hold_holder(&each->hold);
        if (each->seat != self->host.seat || each->index >= used)
            continue;
        stays[each->index] = mg_hold_state(&each->hold) == MG_HOLD_LINKED || holder == self->self ||
                             mg_medium_is_locked(&self->medium, holder);
        if (stays[each->index] || mg_hold_state(&each->hold) != MG_HOLD_FIRM ||
            each->hold.id == cleaned)
            continue;
        mg_arena_clean(self, (uint64_t)each->hold.page * MG_POOL_PAGE,
                       (uint64_t)each->hold.pages * MG_POOL_PAGE);
        cleaned = each->hold.id;
    }
    for (uint64_t index = 0; index < used; index++)
        if (!stays[index])
            set_hold(self, &(mg_hold){0}, index, MG_HOLD_FREE, 0);
    free(stays);
    trim_hold_table(self);
    return MPI_SUCCESS;
}

static int join(mg_arena *self)
{
    MG_TRY(take_id(self, &self->self));
    if (!mg_medium_lock(&self->medium, self->self, true))
        return MG_FAIL(MPI_ERR_FILE, "the pool %s cannot be locked: %m", self->medium.path);
    return sweep(self);
}

static void destroy(mg_arena *self)
{
    mg_medium_close(&self->medium);
    mg_survey_destroy(&self->survey);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

int mg_arena_open(const char *path, mg_arena **arena)
{
    static const char *const variables[] = {"MPIX_CXL_POOL", "MPIX_CXL_COHERENCE", "MPIX_CXL_EDGES",
                                            "MPIX_CXL_HOST", "MPIX_CXL_OMIT",      "MPIX_CXL_RING",
                                            "MPIX_CXL_SEED", "MPIX_CXL_WINDOWS",   NULL};
    static atomic_flag has_seen_environment = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_seen_environment))
        mg_spelling_check_environment("MPIX_CXL_", variables);
    path = path ? path : getenv("MPIX_CXL_POOL");
    if (!path || !*path)
        return MG_FAIL(MPI_ERR_FILE, "MPIX_CXL_POOL must name the pool: a dax device or a file");
    mg_arena *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    pthread_mutex_init(&self->lock, NULL);
    int status = mg_medium_open(&self->medium, path, O_RDWR);
    if (status == MPI_SUCCESS) {
        mg_host_identify(&self->medium, &self->host);
        status = enter(self);
        status = leave(self, status == MPI_SUCCESS ? join(self) : status);
    }
    if (status == MPI_SUCCESS)
        *arena = self;
    else
        destroy(self);
    return status;
}

void mg_arena_close(mg_arena *self)
{
    const int status = enter(self);
    leave(self, status == MPI_SUCCESS ? sweep(self) : status);
    destroy(self);
}

/* Publishes a tentative hold. `used` must rise first, or other hosts would not read that far. */
static int claim(mg_arena *self, mg_hold *hold, uint32_t *index)
{
    mg_seat_counters counters = mg_seat_read_counters(&self->medium, self->host.seat);
    bool *taken = calloc(counters.used + 1, sizeof *taken);
    if (!taken)
        return MG_NO_MEMORY();
    for (size_t i = 0; i < self->survey.count; i++)
        if (self->survey.entries[i].seat == self->host.seat &&
            self->survey.entries[i].index < counters.used)
            taken[self->survey.entries[i].index] = true;
    for (*index = 0; taken[*index];)
        ++*index;
    free(taken);
    if (*index == self->medium.header.holds)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "the pool %s is full: this host has %" PRIu32
                       " objects, the most at this size",
                       self->medium.path, *index);
    counters.used += *index == counters.used;
    mg_seat_write_counters(&self->medium, self->host.seat, &counters);
    /* An expired linked hold may lie there, and a mix of old and new words must not look valid. */
    set_hold(self, &(mg_hold){0}, *index, MG_HOLD_FREE, 0);
    hold->check = mg_pool_check(self->medium.header.identity, hold, 6);
    set_hold(self, hold, *index, MG_HOLD_TENTATIVE, self->self);
    return MPI_SUCCESS;
}

static bool has_conflict(const mg_survey *survey, const mg_hold *mine)
{
    for (size_t i = 0; i < survey->count; i++) {
        const mg_hold *other = &survey->entries[i].hold;
        const bool overlaps = mine->pages && other->pages &&
                              other->page < mine->page + mine->pages &&
                              mine->page < other->page + other->pages;
        if (other->id != mine->id && (overlaps || !strcmp(other->name, mine->name)))
            return true;
    }
    return false;
}

/* Finds the pages of a new object, or the object to attach to. */
static int propose(mg_arena *self, mg_hold *hold, uint64_t bytes, bool creates)
{
    uint64_t most;
    MG_TRY(mg_survey_take(&self->survey, &self->medium, MG_ALL_SEATS));
    const mg_survey_entry *known = mg_survey_find(&self->survey, hold->name);
    if (creates == (known != NULL))
        return MG_FAIL(MPI_ERR_NAME, "the pool %s has %s object %s", self->medium.path,
                       known ? "another" : "no", hold->name);
    if (known) {
        *hold = known->hold;
        return MPI_SUCCESS;
    }
    hold->page =
        (uint32_t)mg_survey_fit(&self->survey, &self->medium.header, mg_pool_pages(bytes), &most);
    hold->pages = (uint32_t)mg_pool_pages(bytes);
    if (hold->page)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_NO_MEM,
                   "the pool %s is full: %s needs %" PRIu64
                   " bytes, but the largest free space has %" PRIu64 "; see mpix-cxl-pool list",
                   self->medium.path, hold->name, bytes, most * MG_POOL_PAGE);
}

/* Publishes a tentative hold, and makes it firm unless another conflicts. An attach must still find
 * another firm hold after that, which proves that the pages were never free in between. */
static int try_to_hold(mg_arena *self, mg_hold *hold, uint64_t bytes, bool creates,
                       mg_object *object)
{
    uint32_t index;
    MG_TRY(propose(self, hold, bytes, creates));
    MG_TRY(claim(self, hold, &index));
    const int status = mg_survey_take(&self->survey, &self->medium, MG_ALL_SEATS);
    const mg_survey_entry *existing = creates ? NULL : mg_survey_find(&self->survey, hold->name);
    if (status != MPI_SUCCESS || has_conflict(&self->survey, hold) || (!creates && !existing)) {
        set_hold(self, &(mg_hold){0}, index, MG_HOLD_FREE, 0);
        return status == MPI_SUCCESS ? MPI_ERR_PENDING : status;
    }
    set_hold(self, hold, index, MG_HOLD_FIRM, self->self);
    mg_seat_counters counters = mg_seat_read_counters(&self->medium, self->host.seat);
    counters.created += creates;
    mg_seat_write_counters(&self->medium, self->host.seat, &counters);
    *object = (mg_object){hold->id, (uint64_t)hold->page * MG_POOL_PAGE,
                          (uint64_t)hold->pages * MG_POOL_PAGE, index};
    return MPI_SUCCESS;
}

static void back_off(const mg_arena *self, unsigned tries)
{
    const uint64_t longest =
        tries < 8 ? (uint64_t)LONGEST_BACKOFF_NS >> (8 - tries) : LONGEST_BACKOFF_NS;
    const uint64_t now = mg_clock_ns();
    nanosleep(&(struct timespec){0, (long)(mg_pool_check(self->self, &now, 1) % longest)}, NULL);
}

static int obtain(mg_arena *self, const char *name, uint64_t bytes, bool creates, mg_object *object)
{
    mg_hold wanted = {0};
    if (creates)
        MG_TRY(take_id(self, &wanted.id));
    const bool numbered = creates && *name && name[strlen(name) - 1] == '-';
    const int length = numbered
                           ? snprintf(wanted.name, MG_POOL_NAME, "%s%012" PRIx64, name, wanted.id)
                           : snprintf(wanted.name, MG_POOL_NAME, "%s", name);
    if (!length || length >= MG_POOL_NAME)
        return MG_FAIL(MPI_ERR_ARG, "an object's name has 1 to %d bytes", MG_POOL_NAME - 1);
    bool swept = false;
    for (unsigned tries = 0; tries < MOST_TRIES; tries++) {
        mg_hold hold = wanted;
        const int status = try_to_hold(self, &hold, bytes, creates, object);
        if (status == MPI_ERR_PENDING)
            back_off(self, tries);
        else if (status == MPI_SUCCESS || swept)
            return status;
        if (!swept)
            MG_TRY(sweep(self));
        swept = true;
    }
    return MG_FAIL(
        MPI_ERR_OTHER,
        "another host keeps %s from being held in the pool %s: see mpix-cxl-pool list and reclaim",
        wanted.name, self->medium.path);
}

int mg_arena_create(mg_arena *self, const char *name, uint64_t bytes, mg_object *object)
{
    const int status = enter(self);
    return leave(self, status == MPI_SUCCESS ? obtain(self, name, bytes, true, object) : status);
}

int mg_arena_attach(mg_arena *self, const char *name, mg_object *object)
{
    const int status = enter(self);
    return leave(self, status == MPI_SUCCESS ? obtain(self, name, 0, false, object) : status);
}

/* If `enter` fails, a later sweep frees the hold. */
void mg_arena_release(mg_arena *self, mg_object *object, uint64_t linked_id)
{
    mg_hold hold;
    if (!object->id)
        return;
    if (enter(self) == MPI_SUCCESS) {
        mg_medium_read(&self->medium, own_hold_at(self, object->index), &hold, sizeof hold);
        set_hold(self, linked_id ? &hold : &(mg_hold){0}, object->index,
                 linked_id ? MG_HOLD_LINKED : MG_HOLD_FREE, linked_id);
        trim_hold_table(self);
    }
    leave(self, MPI_SUCCESS);
    *object = (mg_object){0};
}

bool mg_arena_is_gone(mg_arena *self, uint64_t id)
{
    const uint64_t seat = mg_seat_of(id);
    pthread_mutex_lock(&self->lock);
    bool gone = mg_survey_take(&self->survey, &self->medium, seat) == MPI_SUCCESS;
    for (size_t i = 0; gone && i < self->survey.count; i++) {
        const mg_hold *hold = &self->survey.entries[i].hold;
        if (hold->id == id && mg_hold_state(hold) == MG_HOLD_FIRM)
            gone = seat == self->host.seat && mg_hold_holder(hold) != self->self &&
                   !mg_medium_is_locked(&self->medium, mg_hold_holder(hold));
    }
    pthread_mutex_unlock(&self->lock);
    return gone;
}

int mg_arena_collect(mg_arena *self, const char *prefix, uint64_t seen[],
                     int (*found)(void *context, const char *name), void *context)
{
    const mg_lines *lines = &self->medium.lines;
    const uint64_t seats = self->medium.header.hosts,
                   first = mg_seat_at(0) + offsetof(mg_seat, counters.created);
    mg_survey survey = {0};
    int status = MPI_SUCCESS;
    for (uint64_t seat = 0; seat < seats; seat++)
        mg_lines_invalidate(lines, first + seat * sizeof(mg_seat), sizeof *seen);
    mg_lines_refresh(lines, "news");
    for (uint64_t seat = 0; status == MPI_SUCCESS && seat < seats; seat++) {
        const uint64_t now = __atomic_load_n(
            (uint64_t *)(lines->base + first + seat * sizeof(mg_seat)), __ATOMIC_ACQUIRE);
        if (now == seen[seat])
            continue;
        status = mg_survey_take(&survey, &self->medium, seat);
        for (size_t i = 0; status == MPI_SUCCESS && i < survey.count; i++)
            if (mg_hold_state(&survey.entries[i].hold) != MG_HOLD_TENTATIVE &&
                !strncmp(survey.entries[i].hold.name, prefix, strlen(prefix)))
                status = found(context, survey.entries[i].hold.name);
        seen[seat] = now;
    }
    mg_survey_destroy(&survey);
    return status;
}
