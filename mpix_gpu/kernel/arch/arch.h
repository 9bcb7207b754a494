/* The thin layer under the protocol: groups of threads, memory ordering, time and copies. Each back
 * end defines these, and nothing else in this folder knows where it runs.
 *
 * A group is the threads of one block; a seat is a block's number in its launch. A function that
 * takes a group must be called by all its threads, unless it only asks for a number.
 *
 *   mg_thread, mg_threads, mg_block_index, mg_shared   who am I, and the group's scratch memory
 *   mg_sync           barrier; orders the group's memory accesses
 *   mg_any            barrier that returns whether any thread passed true
 *   mg_fence_system          orders a thread's plain accesses with flags, as a kernel's start and
 * end do mg_relax          what to do after a number of fruitless polls mg_await_stream   waits for
 * the work ahead in the stream; only the arguments, and the tables that they name, may be read
 * before mg_now            nanoseconds mg_count_bits     those that are set mg_copy           the
 * group copies bytes; its loads see what a peeked flag announced
 *
 *   mg_load_relaxed(32)       reads a word that a peer or another block writes
 *   mg_load_acquire(32)    the same, and later plain loads see what was published with it
 *   mg_acquire_for_stores           the same without a value, and only for later stores
 *   mg_load_racy         reads a word that another block writes plainly; only for figures and
 * reports mg_load_cached         reads 8 aligned bytes that this group has seen written, perhaps
 * from a cache mg_store_release        writes a word after all that the group wrote before its last
 * barrier mg_store_relaxed         writes a word after all that the group read before its last
 * barrier, and after earlier operations of the stream; cheaper, where no data goes with it
 *   mg_store_seq_cst  writes a word before any later access of this thread, in one total order
 *   mg_load_seq_cst   reads a word in that order
 *   mg_store_vec, mg_load_vec   two words, each atomic by itself, in no order
 *   mg_store_user(32), mg_load_user(32)   8 or 4 aligned bytes of a buffer, whatever their type;
 *                     the load of 8 also sees what a peeked flag announced
 *
 * Atomics work on this rank's own memory only, since links between GPUs need not have any:
 *   mg_increment_relaxed, mg_fetch_add_relaxed, mg_exchange_relaxed   in no order
 *   mg_increment_wrap_relaxed       adds 1, or goes back to 0 from its last value on
 *   mg_or_acq_rel       after all that the group wrote, and before this thread's later accesses
 *   mg_increment_acq_rel         adds 1 after all that the group wrote; its caller's later writes
 * then come after those of all who arrived before mg_increment_shared     increments a word in the
 * scratch memory
 */
#ifndef MG_KERNEL_ARCH_ARCH_H
#define MG_KERNEL_ARCH_ARCH_H

#include <string.h>

#include "kernel/abi/geometry.h"

#define MG_RARELY(condition) __builtin_expect(!!(condition), 0)

typedef struct mg_vec {
    uint64_t low, high;
} mg_vec;

#ifdef MG_ON_GPU
#include "kernel/arch/gpu.h"
#else
#include "kernel/arch/host.h"
#endif

/* Thread 0's value, for every thread. */
MG_FN uint64_t mg_broadcast(mg_thread_group group, uint64_t value)
{
    if (mg_thread(group) == 0)
        mg_shared(group)->broadcast = value;
    mg_sync(group);
    value = mg_shared(group)->broadcast;
    mg_sync(group);
    return value;
}

#endif
