/* The rules that name a cause, and their sentences. */
#include "core/diag/diagnosis.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kernel/p2p/match_index.h"
#include "mpix_gpu.h"

static __attribute__((format(printf, 1, 2))) mg_sentence say(const char *format, ...)
{
    mg_sentence sentence;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    return sentence;
}

static const char *other_side(const mg_wait_record *wait)
{
    return mg_wait_record_is_collective(wait) ? "collective"
           : wait->role == MG_RECV            ? "send"
                                              : "receive";
}

static mg_sentence name_unexpected(const mg_wait_record *wait)
{
    return say("the tags differ: %" PRIu64 " other message%s come, the first with tag %d",
               wait->unexpected, wait->unexpected == 1 ? " has" : "s have",
               (int)wait->unexpected_tag);
}

static mg_sentence diagnose_alone(const mg_wait_record *wait)
{
    if (mg_wait_record_is_collective(wait))
        return say("the peer's stream has not reached the same collective");
    if (mg_wait_record_is_match(wait))
        return say("the peer has not matched a persistent %s that fits", other_side(wait));
    if (!mg_wait_record_is_direct(wait))
        return say("the peer's stream has not reached its start");
    if (wait->role != MG_RECV)
        return say(
            "the peer's stream is not waiting in this queue, or has no receive that matches");
    if (wait->length)
        return say("it has matched, but the sender's stream is not waiting in this queue");
    return wait->unexpected ? name_unexpected(wait) : say("no message that matches has come");
}

/* As programs know it: most call CUDA's runtime, and that calls the driver. */
static mg_sentence name_call(const mg_stall_reply *theirs)
{
    static const char *const meanings[][2] = {{"cuMemFreeHost", "cudaFreeHost"},
                                              {"cuMemFree_", "cudaFree"},
                                              {"cuMemHostUnregister", "cudaHostUnregister"},
                                              {"cuCtxSynchronize", "cudaDeviceSynchronize"},
                                              {"cuStreamSynchronize", "cudaStreamSynchronize"},
                                              {"cuEventSynchronize", "cudaEventSynchronize"},
                                              {"cuStreamCreate", "cudaStreamCreate"},
                                              {"cuMemcpy", "cudaMemcpy"},
                                              {"cuLaunch", "a kernel's launch"},
                                              {"cuModule", "the loading of kernels"},
                                              {"cuLibrary", "the loading of kernels"},
                                              {"cuKernel", "the loading of kernels"}};
    const char *name = theirs->host_call.name;
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (!strncmp(name, meanings[i][0], strlen(meanings[i][0])))
            return say("%s (%s)", meanings[i][1], name);
    return say("%s", name);
}

static const char *advise_on_loading(const mg_stall_reply *theirs)
{
    return theirs->loads_lazily ? ". Its process has lazy loading, so a kernel's first launch "
                                  "waits for the whole GPU: set CUDA_MODULE_LOADING=EAGER"
                                : "";
}

static mg_sentence never_started(const mg_wait_record *wait, const mg_stall_reply *theirs)
{
    const int peer = (int)wait->peer;
    const char *verb = mg_wait_record_is_match(wait) ? "made" : "enqueued",
               *call = theirs->host_call.name;
    const mg_sentence called = name_call(theirs);
    /* A peer that waits in the other queue may only be taking the two in another order. */
    if (*theirs->wrong_queue && !theirs->other_queue && !*call)
        return say("the queues may differ: rank %d has %s a %s that would fit on its %s, and "
                   "messages match only "
                   "within a queue",
                   peer, verb, other_side(wait), theirs->wrong_queue);
    if (theirs->leaving)
        return say("never started: rank %d has called MPIX_GpuQueue_free without the %s", peer,
                   other_side(wait));
    if (*call)
        return say("never started: rank %d has not %s the %s. Its host is in %s, which can block "
                   "behind its own waiting stream; enqueue what the peers need before that call%s",
                   peer, verb, other_side(wait), called.text,
                   strstr(called.text, "kernel") ? advise_on_loading(theirs) : "");
    if (theirs->other_queue)
        return say("never started: rank %d has not %s the %s on this queue, and waits in its queue "
                   "%" PRIu32 "%s%s",
                   peer, verb, other_side(wait), theirs->other_queue,
                   *theirs->wrong_queue ? "; one that would fit is on its " : "",
                   theirs->wrong_queue);
    return say("never started: rank %d has not %s the %s", peer, verb, other_side(wait));
}

static mg_sentence name_other_queue(const mg_wait_record *wait, const mg_stall_reply *theirs)
{
    return say(
        "rank %d has enqueued the %s, but its stream has not reached it while its queue %" PRIu32
        " waits. Unless that stream is busy or depends on the other, they share a hardware queue "
        "(%s is %d); use "
        "the queues in the same order on all ranks, or raise that%s",
        (int)wait->peer, other_side(wait), theirs->other_queue,
        theirs->kind == MPIX_GPU_STREAM_CUDA ? "CUDA_DEVICE_MAX_CONNECTIONS" : "GPU_MAX_HW_QUEUES",
        theirs->hardware_queues, advise_on_loading(theirs));
}

static mg_sentence not_reached(const mg_wait_record *wait, int rank, const mg_stall_reply *theirs)
{
    const int peer = (int)wait->peer, awaited = (int)theirs->stream.peer;
    if (theirs->stream_waits && (awaited == rank || awaited == MG_ANY))
        return say("deadlock: the stream of rank %d waits in %s, so each waits for the other; %s",
                   peer, mg_phrase_wait_record(&theirs->stream).text,
                   mg_wait_record_is_collective(wait) ||
                           mg_wait_record_is_collective(&theirs->stream)
                       ? "a collective may wait for all ranks, so put it in the same place on each"
                   : (int)wait->tag <= MG_HALO_TAG && (int)theirs->stream.tag <= MG_HALO_TAG
                       ? "they call their halos in different orders"
                       : "start both sides before either waits");
    if (theirs->stream_waits)
        return say("the stream of rank %d waits for rank %d first: see its report", peer, awaited);
    if (theirs->other_queue && theirs->kind != MPIX_GPU_STREAM_HOST)
        return name_other_queue(wait, theirs);
    return say("the stream of rank %d has not reached the %s: it is busy with earlier work, or has "
               "run a graph fewer times",
               peer, other_side(wait));
}

static mg_sentence name_mixture(const mg_wait_record *wait)
{
    return say("the %s of rank %d is %s, and persistent and direct messages never match",
               other_side(wait), (int)wait->peer,
               mg_wait_record_is_direct(wait) ? "persistent" : "a direct call");
}

static mg_sentence name_tag(const mg_wait_record *wait, int tag)
{
    if (mg_is_init_tag(tag))
        return say("the collectives differ, in their order or in a datatype or operation: "
                   "rank %d is in %s_init",
                   (int)wait->peer, mg_pattern_of((uint32_t)(MG_INIT_TAG - tag))->name);
    return say("the tags differ: the %s of rank %d has tag %d", other_side(wait), (int)wait->peer,
               tag);
}

static mg_sentence diagnose_match(const mg_wait_record *wait, const mg_stall_reply *theirs)
{
    if (theirs->fitting_is_idle)
        return say(
            "never started: rank %d has made the %s, but has not called MPIX_GpuMatchall on it",
            (int)wait->peer, other_side(wait));
    if (theirs->has_other_tag)
        return name_tag(wait, theirs->unexpected_tag);
    if (theirs->enqueued && mg_matches(theirs->last_tag, (int32_t)wait->tag) &&
        !theirs->host_matches)
        return name_mixture(wait);
    return never_started(wait, theirs);
}

static mg_sentence diagnose_direct(const mg_wait_record *wait, int rank,
                                   const mg_stall_reply *theirs)
{
    const mg_wait_record *stream = &theirs->stream;
    const bool receives = wait->role == MG_RECV;
    if (receives && wait->length)
        return not_reached(wait, rank, theirs);
    if (!receives && theirs->stream_waits && mg_wait_record_is_direct(stream) &&
        stream->role == MG_RECV && mg_matches((int32_t)stream->peer, rank) &&
        !mg_matches((int32_t)stream->tag, (int32_t)wait->tag))
        return name_tag(wait, (int)stream->tag);
    /* Each earlier call, and each unexpected message, has used up one call of the other side. */
    if (theirs->enqueued < wait->number + wait->unexpected)
        return theirs->has_fitting ? name_mixture(wait)
               : wait->unexpected  ? name_unexpected(wait)
                                   : never_started(wait, theirs);
    if (!receives && !theirs->stream_waits && theirs->enqueued == wait->number &&
        !mg_matches(theirs->last_tag, (int32_t)wait->tag))
        return name_tag(wait, theirs->last_tag);
    return not_reached(wait, rank, theirs);
}

static mg_sentence diagnose_collective(const mg_wait_record *wait, int rank,
                                       const mg_stall_reply *theirs)
{
    const mg_wait_record *stream = &theirs->stream;
    if (theirs->stream_waits && mg_wait_record_is_collective(stream) &&
        (stream->tag - wait->tag) % (1 << MG_SIGNATURE_BITS) && (int)stream->peer == rank)
        return say("the collectives differ, in their order or in a root, size or operation: rank "
                   "%d is in %s",
                   (int)wait->peer, mg_collective_name((int32_t)stream->tag));
    if (theirs->leaving ||
        theirs->enqueued < (mg_wait_record_is_of_team(wait) ? wait->team_call : wait->number))
        return theirs->stream_waits && mg_wait_record_is_collective(stream)
                   ? not_reached(wait, rank, theirs)
                   : never_started(wait, theirs);
    return not_reached(wait, rank, theirs);
}

/* The host does not see a graph's runs. A send can be two rounds ahead of its receive. */
static bool is_replayed(const mg_wait_record *wait, const mg_stall_reply *theirs)
{
    return theirs->enqueued && theirs->enqueued + 2 < wait->number;
}

mg_sentence mg_diagnose_cause(const mg_wait_record *wait, int rank, const mg_stall_reply *theirs)
{
    if (!theirs)
        return diagnose_alone(wait);
    if (theirs->failed)
        return say("the queue has failed on rank %d: see its error", (int)wait->peer);
    if (mg_wait_record_is_collective(wait))
        return diagnose_collective(wait, rank, theirs);
    if (mg_wait_record_is_match(wait))
        return diagnose_match(wait, theirs);
    if (mg_wait_record_is_direct(wait))
        return diagnose_direct(wait, rank, theirs);
    if (theirs->leaving ||
        (theirs->counted && theirs->enqueued < wait->number && !is_replayed(wait, theirs)))
        return never_started(wait, theirs);
    return not_reached(wait, rank, theirs);
}

mg_sentence mg_diagnose_own_side(const mg_wait_record *wait)
{
    if (mg_wait_record_is_of_team(wait))
        return say("its stream is at collective %" PRIu64 " of its node", wait->team_call);
    if (mg_wait_record_is_match(wait))
        return say("its host waits for the request's partner");
    if (!mg_wait_record_is_direct(wait))
        return say("its stream is at start %" PRIu64 " of the request, of %" PRIu64 " bytes",
                   wait->number, wait->capacity);
    if (wait->role != MG_RECV)
        return say("its stream is at send %" PRIu64 " to that rank, of %" PRIu64 " bytes",
                   wait->number, wait->capacity);
    return say("its stream is at receive %" PRIu64 " from that source, which has %s; %" PRIu64
               " messages from there are unmatched",
               wait->number, wait->length ? "matched" : "not matched", wait->unexpected);
}

static mg_sentence describe_enqueued(const mg_wait_record *wait, const mg_stall_reply *theirs)
{
    if (mg_wait_record_is_collective(wait))
        return say("it has enqueued %" PRIu64 " %s", theirs->enqueued,
                   mg_wait_record_is_of_team(wait) ? "collectives of its node"
                                                   : "messages for this rank");
    if (mg_wait_record_is_match(wait))
        return say("it has %s persistent %s that fits", theirs->has_fitting ? "a" : "no",
                   other_side(wait));
    if (!mg_wait_record_is_direct(wait))
        return theirs->counted
                   ? say("it has enqueued %" PRIu64 " starts of the partner", theirs->enqueued)
                   : say("it cannot tell of the partner");
    if (!theirs->enqueued)
        return say("it has enqueued no %s for this rank", other_side(wait));
    return say("it has enqueued %" PRIu64 " %ss for this rank, the last with %s", theirs->enqueued,
               other_side(wait),
               theirs->last_tag == MG_ANY ? "any tag" : say("tag %d", theirs->last_tag).text);
}

mg_sentence mg_diagnose_peer(const mg_wait_record *wait, const mg_stall_reply *theirs)
{
    const mg_sentence host = theirs->leaving           ? say("is in MPIX_GpuQueue_free")
                             : theirs->host_matches    ? say("waits for a match")
                             : theirs->host_waits      ? say("waits for the queue")
                             : *theirs->host_call.name ? say("is in %s", name_call(theirs).text)
                                                       : say("has enqueued nothing for %.1f s",
                                                             (double)theirs->host_idle_ns / 1e9);
    return say("%s; its stream %s%s; its host %s", describe_enqueued(wait, theirs).text,
               theirs->stream_waits ? "waits in " : "does not wait in this queue",
               theirs->stream_waits ? mg_phrase_wait_record(&theirs->stream).text : "", host.text);
}
