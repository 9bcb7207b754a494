/* The kernel that reduces two vectors of one rank into one, which may be either of them. */
#pragma once

#include "kernel/coll/reduce_units.h"
#include "kernel/prims/report.h"

#ifndef MG_ON_GPU
/* One element of two halves that are long doubles, or a long double and an int. */
MG_FN void mg_reduce_long_halves(mg_arithmetic how, char *out, const char *one, const char *other)
{
    union {
        long double parts[2];
        struct {
            long double value;
            int index;
        };
    } mine, theirs;
    memcpy(&mine, one, sizeof mine);
    memcpy(&theirs, other, sizeof theirs);
    const long double a = mine.value, c = theirs.value;
    const bool minimum = how.reduction == MG_MINLOC;
    if (how.reduction == MG_PROD) {
        mine.parts[0] = a * c - mine.parts[1] * theirs.parts[1];
        mine.parts[1] = a * theirs.parts[1] + mine.parts[1] * c;
        memcpy(out, &mine, sizeof mine);
    } else {
        const bool loses = MG_REAL_LOSES(minimum, a, c) ||
                           (!MG_REAL_LOSES(minimum, c, a) && theirs.index < mine.index);
        memmove(out, loses ? other : one, sizeof mine);
    }
}

MG_FN void mg_reduce_long_vector(const mg_combination *job, uint64_t thread, uint64_t threads)
{
    const bool halves = mg_reduces_halves(job->how);
    const uint32_t bytes = (halves ? 2 : 1) * sizeof(long double);
    for (uint64_t at = thread * bytes; at < job->bytes; at += threads * bytes) {
        if (halves)
            mg_reduce_long_halves(job->how, job->out + at, job->one + at, job->other + at);
        else
            mg_reduce_long_double(job->how.reduction, job->out + at, job->one + at, job->other + at,
                                  bytes);
    }
}
#endif

MG_FN void mg_reduce_vector(enum mg_element element, const mg_combination *job, uint64_t thread,
                            uint64_t threads)
{
    for (uint64_t at = thread * MG_UNIT_BYTES; at < job->bytes; at += threads * MG_UNIT_BYTES) {
        const uint64_t left = job->bytes - at;
        mg_unit_store(job->out + at, left,
                      mg_reduce_unit(element, job->how, mg_unit_load(job->one + at, left),
                                     mg_unit_load(job->other + at, left)));
    }
}

MG_FN void mg_run_reduce_local(mg_thread_group group, const mg_launch *launch)
{
    const mg_combination *job = &launch->combination;
    const uint64_t threads = (uint64_t)launch->head.blocks * mg_threads(group);
    const uint64_t thread = (uint64_t)mg_block_index(group) * mg_threads(group) + mg_thread(group);
    mg_await_stream(launch);
    if (mg_has_failed(launch))
        return;
#ifndef MG_ON_GPU
    if (job->how.number.bytes > sizeof(uint64_t)) {
        mg_reduce_long_vector(job, thread, threads);
        return;
    }
#endif
    MG_WITH_ELEMENT(job->how, mg_reduce_vector, job, thread, threads);
}
