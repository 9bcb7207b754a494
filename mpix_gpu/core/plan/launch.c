/* Takes the fastest kernel of kernel/abi/kernels.h that can run a launch's steps. */
#include "core/plan/launch.h"

#include <string.h>

#include "core/plan/batch.h"

enum {
    LL_BYTES_PER_THREAD = 8,
    COPY_BYTES_PER_THREAD = 64,
    ITEM_THREADS = 256,
    ITEM_BLOCKS_PER_SM = 4,
    /* Idle blocks stay so long that leaving the copy to one block adds about 1% to the wait. */
    LINGER_US = 20000,
    BYTES_PER_LINGER_US = 256,
    PEER_COPIES_LINGER_US = 2000,
};

#define TRAITS(NAME, name, steps, blocks) {#name, blocks},
static const struct {
    const char *name;
    int blocks_per_sm;
} traits[] = {MG_KERNEL_TABLE(TRAITS)};

/* A launch's steps, what they need, and what has been chosen for them. */
typedef struct draft {
    mg_step *steps, *end;
    uint32_t slices; /* of the pairs */
    uint64_t bytes, largest_direct, threads;
    unsigned routes; /* a bit for each */
    bool internode;
    bool narrow;        /* only inter-node pipelines have work, and they have few slices */
    bool needs_no_help; /* it is a batch whose helpers may leave when they have voted */
    bool peer_copies;   /* each step is mapped, and a peer that starts later does its copy */
    bool layouts;       /* or stamps or stored steps, which the same kernels take */
    mg_launch_head head;
} draft;

const char *mg_kernel_name(enum mg_kernel kernel)
{
    return traits[kernel].name;
}

static void survey(draft *self)
{
    for (const mg_step *step = self->steps; step < self->end; step++) {
        self->bytes += step->bytes;
        self->routes |= 1U << step->route;
        self->internode |= step->internode;
        self->layouts |= step->layout != NULL;
        self->peer_copies &= step->route == MG_ROUTE_MAPPED && !step->pair.my_wait_flag &&
                             (step->role == MG_RECV || step->actions == MG_WAIT);
        if (step->actions & MG_WAIT)
            self->head.flags |= MG_LAUNCH_WAITS;
        if (step->route == MG_ROUTE_DIRECT) {
            if (step->role == MG_RECV || !step->post.mapped)
                self->largest_direct = mg_max(self->largest_direct, step->bytes);
            if (step->actions == MG_START)
                self->head.flags |= MG_LAUNCH_OPENS;
            self->head.posts += (step->actions & MG_START) != 0;
            continue;
        }
        self->head.flags |= MG_LAUNCH_PAIRS;
        if (step->actions & MG_START && step->pair.my_wait_flag)
            self->head.flags |= MG_LAUNCH_WAIT_FLAGS;
        self->slices += step->slices;
        self->layouts |= mg_net_is_stamped(step);
        const bool by_words = step->route == MG_ROUTE_LL || step->layout;
        self->threads =
            mg_max(self->threads, mg_min(step->bytes, step->pair.slice_bytes) /
                                      (by_words ? LL_BYTES_PER_THREAD : COPY_BYTES_PER_THREAD));
    }
}

/* As a rule it is the senders that copy. The first blocks of a launch spread over the idle SMs, and
 * the later ones may crowd into a few, which costs a fifth of the rate. */
static void put_sends_first(draft *self)
{
    for (mg_step *first = self->steps, *step = first; step < self->end; step++) {
        if (step->role == MG_RECV)
            continue;
        const mg_step send = *step;
        *step = *first;
        *first++ = send;
    }
}

static uint16_t threads_for(const mg_device *device, uint64_t wanted)
{
    return (uint16_t)mg_min(mg_round_up(mg_max(wanted, 1), device->warp), device->threads);
}

/* About half of them receive. More could keep the senders of other ranks off a shared GPU. */
uint32_t mg_launch_most_ll_blocks(const mg_context *context)
{
    const uint32_t slices = context->peers.config.slices;
    return (slices > MG_FEWEST_SHARED_BLOCKS ? 3 : 2) * slices;
}

static enum mg_kernel choose_mapped_kernel(const draft *self)
{
    uint64_t bits = 0;
    for (const mg_step *step = self->steps; step < self->end; step++)
        bits |= (uintptr_t)step->buffer | (uintptr_t)step->pair.remote | step->bytes;
    return bits % MG_UNIT_BYTES ? MG_KERNEL_MAPPED_PAIRS : MG_KERNEL_MAPPED_ALIGNED;
}

/* The fast kernels have a block for each slice. A host queue's only block takes the steps in turn.
 */
static bool choose_fast_pairs(const mg_context *context, draft *self)
{
    const mg_device *device = context->device;
    const uint64_t most = mg_launch_most_ll_blocks(context), blocks = self->slices;
    const bool ll = self->routes == 1U << MG_ROUTE_LL &&
                    blocks * threads_for(device, self->threads) <= most * MG_MAX_THREADS;
    const bool mapped = self->routes == 1U << MG_ROUTE_MAPPED &&
                        blocks <= 2 * (uint64_t)context->peers.config.slices;
    const bool in_turn = ll && device->max_blocks == 1 && device->width > device->threads;
    if (!(ll || mapped) || self->internode || self->head.flags & MG_LAUNCH_WAIT_FLAGS ||
        (blocks > device->max_blocks && !in_turn))
        return false;
    put_sends_first(self);
    self->head.kernel = mapped          ? choose_mapped_kernel(self)
                        : self->layouts ? MG_KERNEL_LL_PAIRS_LAYOUT
                                        : MG_KERNEL_LL_PAIRS;
    self->head.blocks = in_turn ? 1 : (uint16_t)blocks;
    uint32_t block = 0;
    for (mg_step *step = self->steps; step < self->end; step++) {
        step->first_block = (uint8_t)block;
        self->head.first_blocks[block / 64] |= UINT64_C(1) << block % 64;
        block += in_turn ? 0 : step->slices;
    }
    return true;
}

/* Where many ranks share a GPU, they fill it with the usual number. */
uint32_t mg_launch_most_half_blocks(const mg_context *context)
{
    const uint32_t slices = context->peers.config.slices;
    return (uint32_t)mg_min(slices > MG_FEWEST_SHARED_BLOCKS ? 2 * slices : slices,
                            context->device->max_blocks);
}

/* No pair has more slices than there are blocks, so a block has at most one slice of each. */
static void deal_slices(const mg_context *context, draft *self, uint64_t wanted)
{
    const uint32_t usual = context->peers.config.slices;
    const uint32_t most =
        self->head.kernel == MG_KERNEL_PAIRS_LAYOUT && wanted > 2 * (uint64_t)usual
            ? mg_launch_most_half_blocks(context)
            : usual;
    const uint32_t blocks = (uint32_t)mg_max(1, mg_min(wanted, most));
    uint32_t block = 0;
    self->head.blocks = (uint16_t)blocks;
    for (mg_step *step = self->steps; step < self->end; step++) {
        step->first_block = (uint8_t)block;
        block += step->slices;
        block -= block >= blocks ? blocks : 0;
    }
}

static bool is_blocking_direct(const mg_step *step)
{
    return step->route == MG_ROUTE_DIRECT && step->actions == (MG_START | MG_WAIT);
}

/* Whether the launch only has a blocking send, a blocking receive or both in that order, and no
 * other direct call is open. Its peers are named, and all are on this node or none is. */
static bool is_plain(const mg_context *context, const mg_step *first, uint32_t count)
{
    const mg_step *last = first + count - 1;
    return count <= 2 && is_blocking_direct(first) && is_blocking_direct(last) &&
           !context->counts.open && !first->post.behind && first->internode == last->internode &&
           last->peer != MG_ANY &&
           (count == 1 || (first->role != MG_RECV && last->role == MG_RECV));
}

/* Returns the kernel for a plain launch that is not eager on the node. */
static enum mg_kernel choose_plain(const mg_context *context, const draft *self)
{
    const mg_step *first = self->steps;
    if (mg_max(first->bytes, self->end[-1].bytes) <= MG_EAGER_BYTES)
        return context->peers.net->counted ? MG_KERNEL_EAGER_COUNTED : MG_KERNEL_GENERAL;
    return !first->post.may_get && self->head.count == 1 && !self->internode && !self->layouts
               ? MG_KERNEL_RNDV
               : MG_KERNEL_GENERAL;
}

static void choose_led(const mg_context *context, draft *self)
{
    const bool waits = self->head.flags & MG_LAUNCH_WAITS;
    const bool plain = is_plain(context, self->steps, self->head.count);
    self->head.kernel = waits && context->settings.stats ? MG_KERNEL_GENERAL_STATS
                        : plain                          ? choose_plain(context, self)
                                                         : MG_KERNEL_GENERAL;
    const uint64_t largest = mg_max(self->largest_direct, waits ? context->counts.largest_open : 0);
    const bool large = largest > MG_EAGER_BYTES;
    self->narrow = plain && self->internode;
    const uint32_t rndv_slices =
        !waits || !large ? 1
        : self->narrow   ? mg_slices_for(largest, MG_NET_SLICE_BYTES, MG_NET_SLICES)
                       : mg_slices_for(largest, MG_SLICE_BYTES, context->peers.config.rndv_slices);
    self->head.flags |= MG_LAUNCH_LED;
    self->bytes += largest;
    if (rndv_slices > 1 && largest >= MG_SUSPEND_BYTES && !context->settings.stats)
        self->head.flags |= MG_LAUNCH_SUSPENDS;
    /* A large receive that has started earlier has probably had its data beside the stream. */
    const bool has_moved = !self->head.posts && self->head.flags & MG_LAUNCH_SUSPENDS;
    const bool batches = self->head.kernel == MG_KERNEL_GENERAL && !has_moved &&
                         mg_batch_suits(self->steps, self->head.count);
    self->needs_no_help = batches && rndv_slices == 1;
    if (batches) {
        self->threads = mg_batch_arrange(self->steps, &self->head, rndv_slices,
                                         mg_launch_most_half_blocks(context));
        return;
    }
    deal_slices(context, self, mg_max(self->slices, rndv_slices));
    const uint64_t eager = mg_max(largest, mg_min(self->steps->bytes, MG_EAGER_BYTES));
    self->threads =
        mg_max(self->threads, large ? largest / rndv_slices / COPY_BYTES_PER_THREAD
                                    : (eager + LL_BYTES_PER_THREAD - 1) / LL_BYTES_PER_THREAD);
}

static mg_launch_head complete(const mg_context *context, mg_launch_head head, uint64_t threads,
                               uint64_t bytes)
{
    head.dev = context->dev;
    head.failures = context->peers.failures;
    head.threads = threads_for(context->device, threads);
    head.linger_us = (uint32_t)mg_min(LINGER_US + bytes / BYTES_PER_LINGER_US, UINT32_MAX);
    /* About half of the timeout at most, but not 0, which tells a batch's helpers not to stay. */
    if (context->timeout_ns)
        head.linger_us = (uint32_t)mg_min(head.linger_us, context->timeout_ns / 2000 + 1);
    return head;
}

/* A plain launch that is eager on the node is one block, and needs no survey. */
static mg_launch_head choose_eager(const mg_context *context, mg_step steps[], uint16_t count,
                                   uint64_t largest)
{
    const uint64_t lines = (largest + LL_BYTES_PER_THREAD - 1) / LL_BYTES_PER_THREAD;
    const bool is_small =
        lines <= context->device->width && !steps->layout && !steps[count - 1].layout;
    steps->first_block = steps[count - 1].first_block = 0;
    const mg_launch_head head = {.blocks = 1,
                                 .count = count,
                                 .carried = (uint8_t)count,
                                 .kernel = is_small ? MG_KERNEL_EAGER_SMALL : MG_KERNEL_EAGER,
                                 .flags = MG_LAUNCH_WAITS | MG_LAUNCH_LED,
                                 .posts = (uint8_t)count};
    return complete(context, head, lines, largest);
}

static mg_launch_head choose_by_survey(const mg_context *context, mg_step steps[], uint16_t count,
                                       bool stored)
{
    draft self = {steps, steps + count, .peer_copies = true, .layouts = stored,
                  .head = {.count = count, .carried = stored ? 0 : (uint8_t)count}};
    if (!count)
        return self.head;
    survey(&self);
    const bool waits = self.head.flags & MG_LAUNCH_WAITS, timed = waits && context->settings.stats;
    /* Any wait advances the direct calls in the end, but large ones deserve help from the start. */
    if (timed || self.routes & 1U << MG_ROUTE_DIRECT ||
        (waits && context->counts.open_large && !stored)) {
        choose_led(context, &self);
    } else if (!choose_fast_pairs(context, &self)) {
        self.head.kernel = self.layouts ? MG_KERNEL_PAIRS_LAYOUT : MG_KERNEL_PAIRS;
        deal_slices(context, &self, self.slices);
    }
    /* No block of a wide launch may take more than half of an SM's registers. */
    if (traits[self.head.kernel].blocks_per_sm == 1 && self.head.blocks > 1 && !self.narrow)
        self.threads = mg_min(self.threads, MG_MAX_THREADS / 2);
    mg_launch_head head = complete(context, self.head, self.threads, self.bytes);
    if (self.needs_no_help || self.peer_copies)
        head.linger_us =
            (uint32_t)mg_min(head.linger_us, self.peer_copies ? PEER_COPIES_LINGER_US : 0);
    return head;
}

mg_launch_head mg_launch_for_steps(const mg_context *context, mg_step steps[], uint16_t count,
                                   bool stored)
{
    if (count && is_plain(context, steps, count) && !steps->internode && !context->settings.stats) {
        const uint64_t largest = mg_max(steps->bytes, steps[count - 1].bytes);
        if (largest <= MG_EAGER_BYTES)
            return choose_eager(context, steps, count, largest);
    }
    return choose_by_survey(context, steps, count, stored);
}

/* The kernel sends those blocks away that the counts do not need. */
mg_launch_head mg_launch_for_counts(const mg_context *context, mg_launch_head head, mg_step steps[],
                                    const mg_counted *counted)
{
    _Static_assert(sizeof *counted <= sizeof *steps, "it takes the place of a step");
    mg_counted own = *counted;
    own.kernel = head.kernel;
    memcpy(&steps[head.carried++], &own, sizeof own);
    const uint64_t bytes = mg_max(own.capacities[0], own.capacities[1]) * own.element_bytes;
    head.kernel = MG_KERNEL_COUNTED;
    head.flags &= (uint8_t)~MG_LAUNCH_SUSPENDS;
    head.blocks =
        (uint16_t)mg_min(head.count + bytes / MG_SLICE_BYTES, mg_launch_most_half_blocks(context));
    return complete(context, head, MG_MAX_THREADS / 2, bytes);
}

mg_launch_head mg_launch_head_of(const mg_context *context, enum mg_kernel kernel, uint32_t blocks,
                                 uint64_t threads, uint64_t bytes)
{
    return complete(context,
                    (mg_launch_head){.kernel = (uint8_t)kernel, .blocks = (uint16_t)blocks},
                    threads, bytes);
}

mg_launch_head mg_launch_for_items(const mg_context *context, enum mg_kernel kernel, uint64_t items)
{
    const mg_device *device = context->device;
    const uint64_t threads = threads_for(device, mg_min(items, ITEM_THREADS));
    const uint64_t most = device->copy_blocks
                              ? device->copy_blocks
                              : (uint64_t)device->identity.processors * ITEM_BLOCKS_PER_SM;
    return mg_launch_head_of(context, kernel,
                             (uint32_t)mg_min((items + threads - 1) / threads, most), threads, 0);
}
