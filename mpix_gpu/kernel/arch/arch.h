/* What the kernels need of the hardware. host.h and gpu.h each define all of it, and nothing
 * outside this folder knows where it runs.
 *
 * A thread group is a block or, in a program's kernel, a thread, a warp or a block. All its threads
 * must call a function that takes it, unless that function only returns a number. */
/* clang-format off */
/* mg_thread, mg_threads, mg_block_index, mg_shared: a thread's place, and its group's scratch memory
 * mg_shared_launch         further memory of a block, for a launch that it changes
 * mg_sync, mg_any          a barrier that orders the group's accesses; the second also takes a vote
 * mg_await_stream          waits for earlier work in the stream; until then a kernel may read only
 *                          its argument and the tables that it names
 * mg_argument_in_memory    the kernel's argument, for threads that each read another part of it
 * mg_relax                 backs off after this many polls
 * mg_now                   nanoseconds
 * mg_copy                  the group copies bytes, and sees what a signal has announced
 * mg_copy_aligned          the same without a call, for multiples of MG_UNIT_BYTES at such addresses
 * mg_float16_widen, mg_float16_round   convert between float and the bits of IEEE's binary16
 * mg_bfloat16_round_two    only with MG_ROUNDS_BFLOAT16: rounds two floats in one instruction
 * mg_turns                 how many items each thread takes where a GPU has a thread for each
 *
 * mg_load_relaxed(32)      later loads see what the word announces if they are mg_copy's,
 *                          mg_load_vec's or mg_load_user's
 * mg_load_acquire(32)      later plain loads see it too
 * mg_acquire_for_stores    orders only later stores behind the word
 * mg_load_racy             for reports and figures: another block writes the word with plain stores
 * mg_load_cached           8 aligned bytes that this group has seen written, perhaps from a cache
 * mg_store_release         follows all that the group wrote before its last barrier
 * mg_store_relaxed         follows all that the group read before its last barrier
 * mg_store_seq_cst, mg_load_seq_cst    in one total order, and ahead of the thread's later accesses
 * mg_load_two_relaxed      mg_load_relaxed of two words at a multiple of 16
 * mg_store_vec, mg_load_vec            two words, each atomic by itself, in no order
 * mg_store_data, mg_load_data          the same for data that a signal announces, and not atomic
 * mg_acquire_for_copy      comes between a signal and mg_load_data
 * mg_release_earlier_kernels           comes before a signal that lets a peer at a user's buffer
 * mg_store_user(32), mg_load_user(32)  8 or 4 aligned bytes of a user's buffer, of any type
 * mg_fence_system          orders a thread's plain accesses with signals
 * mg_fence_device          the same, but only for this rank's other kernels
 *
 * MG_COLD keeps a function out of line. MG_COLD_OR_INLINE is for one that calls such a function, or
 * is called by one: hip.h inlines it, since nested calls need a stack. MG_INLINES_COLD says so.
 *
 * Atomics work only on this rank's own memory, because a link between GPUs need not have any. The
 * acq_rel ones follow all that the group wrote before its last barrier.
 * mg_increment_relaxed, mg_fetch_add_relaxed, mg_exchange_relaxed, mg_or_acq_rel,
 * mg_increment_acq_rel, mg_increment_shared (in scratch memory), mg_increment_wrap_relaxed (to 0),
 * mg_fetch_add_acquire, mg_fetch_or_acquire, mg_and_relaxed */
/* clang-format on */
#pragma once

#include <assert.h>
#include <string.h>

#include "kernel/abi/scratch.h"

#define MG_RARELY(condition) __builtin_expect(!!(condition), 0)

typedef struct mg_vec {
    uint64_t low, high;
} mg_vec;
static_assert(sizeof(mg_vec) == MG_UNIT_BYTES, "the host chooses kernels by this unit");

#ifdef MG_ON_GPU
#include "kernel/arch/gpu.h"
#else
#include "kernel/arch/host.h"
#endif

/* Returns thread 0's value to every thread. */
MG_FN uint64_t mg_broadcast(mg_thread_group group, uint64_t value)
{
    if (mg_thread(group) == 0)
        mg_shared(group)->broadcast = value;
    mg_sync(group);
    value = mg_shared(group)->broadcast;
    mg_sync(group);
    return value;
}
