/* Takes the vectors in rounds, each of which fits a part of the staging buffer. */
#include "mpich/gpu/node_reduce.h"

enum { ROUND_BYTES = 16 << 20, UNIT_BYTES = 16 };
enum { IN, OUT };

/* What a rank tells the others in a round. */
typedef struct share {
    mg_loan loans[2];
    int process;
    bool is_ready, has_output;
} share;

typedef struct reduce_round {
    const mg_node_reduction *whole;
    uint64_t offset, bytes;
    mg_copier *copier;
    share own, all[MG_MAX_VECTORS];
    mg_mapping *mappings[MG_MAX_VECTORS][2];
    mg_combination job;
} reduce_round;

static int gather(const mg_node_reduction *self, const void *own, void *all, size_t bytes)
{
    return self->gather(self->context, own, all, bytes) == MPI_SUCCESS
               ? MPI_SUCCESS
               : MG_FAIL(MPI_ERR_OTHER, "the ranks of a reduction cannot reach each other");
}

/* Afterwards `*yes` says whether it was true on all ranks. */
static int agree(const mg_node_reduction *self, bool *yes)
{
    bool votes[MG_MAX_VECTORS];
    MG_TRY(gather(self, yes, votes, sizeof *yes));
    for (int rank = 0; rank < self->size; rank++)
        *yes &= votes[rank];
    return MPI_SUCCESS;
}

static int copy_staged(const reduce_round *self, const mg_loan *loan, const char *vector,
                       bool fills)
{
    const mg_copy_side staged = mg_contiguous_side(loan->address, self->bytes, true);
    const mg_copy_side user = mg_contiguous_side(vector + self->offset, self->bytes, false);
    return !loan->staged_bytes ? MPI_SUCCESS
                               : mg_copier_copy(self->copier, fills ? staged : user,
                                                fills ? user : staged, self->bytes);
}

static bool lend(reduce_round *self, const char *vector, mg_loan *loan)
{
    return mg_lend_buffer(self->copier, vector + self->offset, self->bytes, loan) ||
           mg_lend_staging(self->copier, self->bytes, self->bytes, loan);
}

/* A rank that fails here lets all go the other way, which reports the cause. */
static bool prepare(reduce_round *self)
{
    const mg_node_reduction *whole = self->whole;
    mg_loan *loans = self->own.loans;
    if (mg_copier_find(whole->in, &self->copier) != MPI_SUCCESS ||
        !lend(self, whole->in, &loans[IN]) ||
        copy_staged(self, &loans[IN], whole->in, true) != MPI_SUCCESS)
        return false;
    if (whole->out == whole->in)
        loans[OUT] = loans[IN];
    return !whole->out || whole->out == whole->in || lend(self, whole->out, &loans[OUT]);
}

static bool borrow(reduce_round *self, int rank, int side, uint64_t offset, char **address)
{
    const share *theirs = &self->all[rank];
    if (!mg_borrow(self->copier, rank == self->whole->rank ? MG_OWN_LOAN : theirs->process,
                   &theirs->loans[side], &self->mappings[rank][side], address))
        return false;
    *address += offset;
    return true;
}

static bool make_job(reduce_round *self)
{
    const mg_node_reduction *whole = self->whole;
    const uint64_t slice =
        mg_round_up((self->bytes + (uint64_t)whole->size - 1) / (uint64_t)whole->size, UNIT_BYTES);
    const uint64_t offset = mg_min((uint64_t)whole->rank * slice, self->bytes);
    mg_combination *job = &self->job;
    *job = (mg_combination){.bytes = mg_min(slice, self->bytes - offset), .how = whole->how};
    for (int rank = 0; rank < whole->size; rank++) {
        char *in;
        if (!self->all[rank].is_ready || !self->own.is_ready ||
            !borrow(self, rank, IN, offset, &in) ||
            (self->all[rank].has_output &&
             !borrow(self, rank, OUT, offset, &job->out[job->outputs++])))
            return false;
        job->in[job->inputs++] = in;
    }
    return true;
}

static void end_round(reduce_round *self)
{
    mg_copiers_lock();
    for (int rank = 0; rank < self->whole->size; rank++)
        for (int side = IN; side <= OUT; side++)
            mg_borrow_end(self->copier, &self->mappings[rank][side]);
    if (self->whole->out != self->whole->in)
        mg_loan_end(&self->own.loans[OUT]);
    mg_loan_end(&self->own.loans[IN]);
    mg_copiers_unlock();
}

/* The lock is free at each meeting, where MPICH may move other messages. */
static int run_round(reduce_round *self, bool *has_run)
{
    const mg_node_reduction *whole = self->whole;
    mg_copiers_lock();
    self->own.is_ready = prepare(self);
    mg_copiers_unlock();
    MG_TRY(gather(whole, &self->own, self->all, sizeof self->own));

    mg_copiers_lock();
    *has_run = make_job(self);
    mg_copiers_unlock();
    MG_TRY(agree(whole, has_run));
    if (!*has_run)
        return MPI_SUCCESS;

    mg_copiers_lock();
    int status =
        self->job.bytes ? mg_copy_stream_reduce(&self->copier->stream, &self->job) : MPI_SUCCESS;
    mg_copiers_unlock();
    bool is_right = status == MPI_SUCCESS;
    MG_TRY(agree(whole, &is_right));
    if (!is_right)
        return status == MPI_SUCCESS ? MG_FAIL(MPI_ERR_OTHER, "another rank's GPU has failed")
                                     : status;

    mg_copiers_lock();
    status = whole->out ? copy_staged(self, &self->own.loans[OUT], whole->out, false) : MPI_SUCCESS;
    mg_copiers_unlock();
    return status;
}

int mg_node_reduce(const mg_node_reduction *reduction, uint64_t *done)
{
    const int owner = mg_memory_find_owner(reduction->in);
    bool goes_on =
        owner != MG_NO_OWNER && (!reduction->out || mg_memory_find_owner(reduction->out) == owner);
    *done = 0;
    MG_TRY(agree(reduction, &goes_on));
    while (goes_on && *done < reduction->bytes) {
        reduce_round self = {
            reduction, *done, mg_min(reduction->bytes - *done, ROUND_BYTES),
            .own = {.process = reduction->process, .has_output = reduction->out != NULL}};
        const int status = run_round(&self, &goes_on);
        end_round(&self);
        MG_TRY(status);
        *done += goes_on ? self.bytes : 0;
    }
    return MPI_SUCCESS;
}
