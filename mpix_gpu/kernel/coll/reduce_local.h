/* The kernel that reduces vectors which it can reach, and waits for no peer. */
#pragma once

#include "kernel/coll/reduce_units.h"
#include "kernel/prims/report.h"

#ifndef MG_ON_GPU
/* One element of two parts that are long doubles, or a long double and an int. */
MG_FN void mg_reduce_long_parts(mg_arithmetic how, char *out, const char *one, const char *other)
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
    const bool parts = mg_reduces_parts(job->how);
    const uint32_t bytes = (parts ? 2 : 1) * sizeof(long double);
    for (uint64_t at = thread * bytes; at < job->bytes; at += threads * bytes) {
        char result[2 * sizeof(long double)];
        memcpy(result, job->in[0] + at, bytes);
        for (uint32_t i = 1; i < job->inputs; i++) {
            if (parts)
                mg_reduce_long_parts(job->how, result, result, job->in[i] + at);
            else
                mg_reduce_long_double(job->how.reduction, result, result, job->in[i] + at, bytes);
        }
        for (uint32_t i = 0; i < job->outputs; i++)
            memcpy(job->out[i] + at, result, bytes);
    }
}
#endif

MG_FN void mg_reduce_vector(enum mg_element element, const mg_combination *job, uint64_t thread,
                            uint64_t threads)
{
    for (uint64_t at = thread * MG_UNIT_BYTES; at < job->bytes; at += threads * MG_UNIT_BYTES) {
        const uint64_t left = job->bytes - at;
        mg_partial partial = {{0, 0}, {0, 0}};
        for (uint32_t i = 0; i < job->inputs; i++)
            mg_partial_add(element, job->how, &partial, mg_unit_load(job->in[i] + at, left), !i);
        const mg_vec result = mg_partial_result(element, job->how, partial);
        for (uint32_t i = 0; i < job->outputs; i++)
            mg_unit_store(job->out[i] + at, left, result);
    }
}

MG_FN void mg_convert_vector(const mg_combination *job, uint64_t thread, uint64_t threads)
{
    const uint32_t kind = job->how.number.kind, half = sizeof(uint16_t), wide = sizeof(float);
    for (uint64_t i = thread; i < job->bytes / half; i += threads)
        if (job->conversion == MG_HALF_TO_FLOAT)
            mg_bits_store(job->out[0] + i * wide, wide,
                          mg_half_widen(kind, (uint16_t)mg_bits_load(job->in[0] + i * half, half)));
        else
            mg_bits_store(job->out[0] + i * half, half,
                          mg_half_round(kind, (uint32_t)mg_bits_load(job->in[0] + i * wide, wide)));
}

MG_FN void mg_run_reduce_local(mg_thread_group group, const mg_launch *launch)
{
    const mg_combination *job = &launch->combination;
    const uint64_t threads = (uint64_t)launch->head.blocks * mg_threads(group);
    const uint64_t thread = (uint64_t)mg_block_index(group) * mg_threads(group) + mg_thread(group);
    mg_await_stream(launch);
    /* A reduction for a plain MPI call has no queue. */
    if (launch->head.dev && mg_has_failed(launch))
        return;
#ifndef MG_ON_GPU
    if (job->how.number.bytes > sizeof(uint64_t)) {
        mg_reduce_long_vector(job, thread, threads);
        return;
    }
#endif
    if (job->conversion)
        mg_convert_vector(job, thread, threads);
    else
        MG_WITH_ELEMENT(job->how, mg_reduce_vector, job, thread, threads);
}
