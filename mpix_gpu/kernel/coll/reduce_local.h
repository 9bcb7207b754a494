/* A reduction's step within one rank: two vectors into one, which may be either of them. */
#ifndef MG_KERNEL_COLL_REDUCE_LOCAL_H
#define MG_KERNEL_COLL_REDUCE_LOCAL_H

#include "kernel/prims/reduce.h"

#ifndef MG_ON_GPU
/* One element of long double, which the host refuses on a GPU. */
MG_FN void mg_long_doubles_combine(mg_arithmetic how, char *out, const char *one, const char *other,
                                   size_t bytes)
{
    union {
        long double parts[2];
        struct {
            long double value;
            int index;
        };
    } mine, theirs;
    memcpy(&mine, one, bytes);
    memcpy(&theirs, other, bytes);
    if (how.index.bytes) {
        const bool my_nan = MG_IS_NAN(mine.value), their_nan = MG_IS_NAN(theirs.value);
        const bool tie = (my_nan && their_nan) || theirs.value == mine.value;
        const bool wins = tie                          ? theirs.index < mine.index
                          : my_nan || their_nan        ? their_nan
                          : how.reduction == MG_MINLOC ? theirs.value < mine.value
                                                       : theirs.value > mine.value;
        memmove(out, wins ? other : one, bytes);
        return;
    }
    const long double a = mine.parts[0], c = theirs.parts[0];
    if (mg_takes_couples(how)) {
        mine.parts[0] = a * c - mine.parts[1] * theirs.parts[1];
        mine.parts[1] = a * theirs.parts[1] + mine.parts[1] * c;
    } else {
        mine.parts[0] = how.reduction == MG_PROD ? a * c : MG_REDUCE_REALS(how.reduction, a, c);
    }
    memcpy(out, &mine, bytes);
}
#endif

MG_FN void mg_run_combine(mg_thread_group group, const mg_launch *launch)
{
    const mg_combination *job = &launch->combination;
    const uint64_t threads = (uint64_t)launch->head.blocks * mg_threads(group);
    const uint64_t thread = (uint64_t)mg_block_index(group) * mg_threads(group) + mg_thread(group);
    mg_await_stream(launch);
    if (mg_load_relaxed(&launch->head.dev->head.failed))
        return;
#ifndef MG_ON_GPU
    if (job->how.number.bytes > sizeof(uint64_t)) {
        const size_t bytes = (mg_takes_couples(job->how) ? 2 : 1) * sizeof(long double);
        for (uint64_t at = thread * bytes; at < job->bytes; at += threads * bytes)
            mg_long_doubles_combine(job->how, job->out + at, job->one + at, job->other + at, bytes);
        return;
    }
#endif
    for (uint64_t at = thread * MG_UNIT_BYTES; at < job->bytes; at += threads * MG_UNIT_BYTES) {
        const uint64_t left = job->bytes - at;
        mg_unit_store(job->out + at, left,
                      mg_units_combine(job->how, mg_unit_load(job->one + at, left),
                                       mg_unit_load(job->other + at, left)));
    }
}

#endif
