#include "core/plan/launch.h"

#include <string.h>

enum {
    LL_BYTES_PER_THREAD = 8,
    COPY_BYTES_PER_THREAD = 64,
    MERGE_THREADS = 256,
    MERGE_BLOCKS_ON_AN_SM = 4,
    /* Idle blocks stay so long that leaving the copy to one block adds about 1% to the wait. */
    LINGER_NS = 20000000,
    LINGER_NS_PER_BYTE = 4,
};

/* An operation whose steps may lie apart from its head. */
typedef struct draft {
    mg_launch_head *head;
    mg_step *steps;
} draft;

/* What the steps ask for. */
typedef struct demand {
    uint32_t slices; /* of the pairs */
    uint64_t bytes;
    uint64_t largest_direct;
    uint64_t threads;
    unsigned routes; /* a bit for each */
    bool internode;
    bool narrow;  /* only far pipes have work, and they have few lanes */
    bool layouts; /* or a plan, which the same kernels read */
} demand;

static demand survey(draft *launch)
{
    demand need = {0};
    launch->head->flags = launch->head->posts = 0;
    for (const mg_step *step = launch->steps; step < launch->steps + launch->head->count; step++) {
        need.bytes += step->bytes;
        need.routes |= 1U << step->route;
        need.internode |= step->internode;
        need.layouts |= step->layout != NULL;
        if (step->actions & MG_WAIT)
            launch->head->flags |= MG_LAUNCH_WAITS;
        if (step->route == MG_ROUTE_DIRECT) {
            need.largest_direct = mg_max(need.largest_direct, step->bytes);
            launch->head->posts += (step->actions & MG_START) != 0;
            continue;
        }
        launch->head->flags |= MG_LAUNCH_PAIRS;
        if (step->actions & MG_START && step->pair.my_wait_flag)
            launch->head->flags |= MG_LAUNCH_WAIT_FLAGS;
        need.slices += step->slices;
        need.threads = mg_max(need.threads, mg_min(step->bytes, step->pair.slice_bytes) /
                                                (step->route == MG_ROUTE_LL || step->layout
                                                     ? LL_BYTES_PER_THREAD
                                                     : COPY_BYTES_PER_THREAD));
    }
    return need;
}

/* As a rule it is the senders that copy. The first blocks of a launch spread over the idle SMs, and
 * the later ones may crowd into a few, which costs a fifth of the rate. */
static void put_sends_first(draft *launch)
{
    mg_step *first = launch->steps;
    for (mg_step *step = launch->steps; step < launch->steps + launch->head->count; step++) {
        if (step->role == MG_RECV)
            continue;
        const mg_step send = *step;
        *step = *first;
        *first++ = send;
    }
}

static uint64_t threads_for(const mg_device *device, uint64_t wanted)
{
    return mg_min(mg_round_up(mg_max(wanted, 1), device->warp), device->threads);
}

static bool plan_pair_fast(const mg_queue *queue, draft *launch, const demand *need)
{
    const uint32_t blocks = need->slices;
    /* Of blocks that send, as many again may be there to receive. More could keep the senders of
     * other ranks off a shared GPU. */
    const uint64_t most = 2 * (uint64_t)queue->peers.config.slices;
    const bool ll = need->routes == 1U << MG_ROUTE_LL &&
                    blocks * threads_for(queue->device, need->threads) <= most * MG_MAX_THREADS;
    const bool mapped = need->routes == 1U << MG_ROUTE_MAPPED && blocks <= most;
    const bool in_turn = ll && queue->device->max_blocks == 1 &&
                         queue->device->width > queue->device->threads &&
                         blocks == launch->head->count;
    if (!(ll || mapped) || need->internode || launch->head->flags & MG_LAUNCH_WAIT_FLAGS ||
        (blocks > queue->device->max_blocks && !in_turn))
        return false;
    put_sends_first(launch);
    launch->head->kernel = mapped          ? MG_KERNEL_MAPPED_PAIRS
                           : need->layouts ? MG_KERNEL_LL_PAIRS_LAYOUT
                                           : MG_KERNEL_LL_PAIRS;
    launch->head->blocks = in_turn ? 1 : (uint16_t)blocks;
    memset(launch->head->first_blocks, 0, sizeof launch->head->first_blocks);
    for (uint32_t i = 0, block = 0; i < launch->head->count;
         block += in_turn ? 0 : launch->steps[i].slices, i++) {
        launch->steps[i].first_block = (uint8_t)block;
        launch->head->first_blocks[block / 64] |= UINT64_C(1) << block % 64;
    }
    return true;
}

/* No pair has more lanes than there are seats, so a seat has at most one lane of each. */
static void deal_slices(const mg_queue *queue, draft *launch, uint64_t wanted)
{
    const uint32_t blocks = (uint32_t)mg_max(1, mg_min(wanted, queue->peers.config.slices));
    uint32_t block = 0;
    launch->head->blocks = (uint16_t)blocks;
    for (mg_step *step = launch->steps; step < launch->steps + launch->head->count; step++) {
        step->first_block = (uint8_t)block;
        block += step->slices;
        block -= block >= blocks ? blocks : 0;
    }
}

/* Whether the operation only starts a send, a receive or both in that order, and waits for its
 * receive. Its peers are named, and all are far or none. */
static bool is_plain(const draft *launch)
{
    const uint32_t count = launch->head->count;
    const mg_step *first = launch->steps, *last = first + count - 1;
    if (launch->head->posts != count || count > 2 || first->internode != last->internode ||
        (count == 2 && (first->role == MG_RECV || last->role != MG_RECV)))
        return false;
    return last->role != MG_RECV || (last->peer != MG_ANY && last->actions & MG_WAIT);
}

static void find_fifos(const mg_queue *queue, draft *launch)
{
    for (mg_step *step = launch->steps; step < launch->steps + launch->head->count; step++)
        step->post.fifo = mg_ipc_fifo(&queue->peers.node, step->channel, step->role != MG_RECV);
}

static uint32_t count_rndv_slices(const mg_queue *queue, const demand *need, uint64_t bytes)
{
    return need->narrow ? mg_slices_for(bytes, MG_NET_SLICE_BYTES, MG_NET_SLICES)
                        : mg_slices_for(bytes, MG_SLICE_BYTES, queue->peers.config.rndv_slices);
}

static void plan_led(const mg_queue *queue, draft *launch, demand *need)
{
    const bool waits = launch->head->flags & MG_LAUNCH_WAITS;
    const uint64_t largest = mg_max(need->largest_direct, waits ? queue->direct.largest : 0);
    const bool large = largest > MG_EAGER_BYTES;
    const bool plain = is_plain(launch), local = plain && !need->internode;
    need->narrow = plain && need->internode && !queue->direct.count;
    const uint32_t rndv_slices = waits && large ? count_rndv_slices(queue, need, largest) : 1;
    deal_slices(queue, launch, mg_max(need->slices, rndv_slices));
    need->bytes += largest;
    need->threads =
        mg_max(need->threads, large ? largest / rndv_slices / COPY_BYTES_PER_THREAD
                                    : (largest + LL_BYTES_PER_THREAD - 1) / LL_BYTES_PER_THREAD);
    launch->head->flags |= MG_LAUNCH_LED;
    if (local)
        find_fifos(queue, launch);
    if (local && !large) {
        launch->head->kernel = need->threads <= queue->device->width && !need->layouts
                                   ? MG_KERNEL_EAGER_SMALL
                                   : MG_KERNEL_EAGER;
    } else if (plain && !large && queue->peers.net->counted) {
        launch->head->kernel = MG_KERNEL_EAGER_COUNTED;
    } else if (local && waits && launch->head->count == 1 && !queue->direct.count &&
               !need->layouts) {
        launch->head->kernel = MG_KERNEL_RNDV;
    } else {
        launch->head->kernel = MG_KERNEL_GENERAL;
    }
}

static void complete(const mg_queue *queue, mg_launch_head *head, uint64_t threads, uint64_t bytes)
{
    head->dev = (mg_device_state *)queue->device_state.address;
    head->failures = mg_ipc_failures(&queue->peers.node);
    head->threads = (uint16_t)threads_for(queue->device, threads);
    head->linger_ns = LINGER_NS + mg_min(bytes, UINT64_C(1) << 40) * LINGER_NS_PER_BYTE;
    if (queue->timeout_ns)
        head->linger_ns = mg_min(head->linger_ns, queue->timeout_ns / 2);
}

static void plan(const mg_queue *queue, draft *launch, bool stored)
{
    mg_launch_head *head = launch->head;
    demand need = survey(launch);
    need.layouts |= stored;
    /* Any wait advances the direct calls in the end, but large ones deserve help from the start. */
    const bool timed = queue->settings.stats && head->flags & MG_LAUNCH_WAITS;
    if (timed || need.routes & 1U << MG_ROUTE_DIRECT ||
        (head->flags & MG_LAUNCH_WAITS && queue->direct.large && !stored)) {
        plan_led(queue, launch, &need);
    } else if (!plan_pair_fast(queue, launch, &need)) {
        head->kernel = need.layouts ? MG_KERNEL_PAIRS_LAYOUT : MG_KERNEL_PAIRS;
        deal_slices(queue, launch, need.slices);
    }
    if (timed)
        head->kernel = MG_KERNEL_GENERAL_STATS;
    if (mg_traits_of_kernel(head->kernel).blocks_per_sm == 1 && head->blocks > 1 && !need.narrow)
        need.threads = mg_min(need.threads, MG_MAX_THREADS / 2);
    complete(queue, head, need.threads, need.bytes);
}

static int hand_over(mg_queue *queue, const mg_launch *launch)
{
    mg_count_up(&queue->counts.launches);
    return queue->device->ops->launch(queue->device, launch);
}

static uint8_t steps_holding(size_t bytes)
{
    return (uint8_t)((bytes + sizeof(mg_step) - 1) / sizeof(mg_step));
}

static int carry_steps(mg_queue *queue, mg_launch *launch)
{
    launch->head.plan = NULL;
    launch->head.carried = (uint8_t)launch->head.count;
    const int status = hand_over(queue, launch);
    launch->head.count = 0;
    return status;
}

int mg_launch_enqueue(mg_queue *queue, mg_launch *launch)
{
    if (!launch->head.count)
        return MPI_SUCCESS;
    plan(queue, &(draft){&launch->head, launch->steps}, false);
    return carry_steps(queue, launch);
}

int mg_launch_check(mg_queue *queue, mg_launch *launch)
{
    if (!launch->head.count)
        return MPI_SUCCESS;
    launch->head = (mg_launch_head){.dev = (mg_device_state *)queue->device_state.address,
                                    .kernel = MG_KERNEL_READY_CHECK,
                                    .threads = (uint16_t)queue->device->warp,
                                    .blocks = 1,
                                    .count = launch->head.count};
    return carry_steps(queue, launch);
}

mg_launch_head mg_launch_plan(const mg_queue *queue, mg_step steps[], uint16_t count)
{
    mg_launch_head head = {.count = count};
    if (count)
        plan(queue, &(draft){&head, steps}, true);
    return head;
}

mg_launch_head mg_launch_plan_merge(const mg_queue *queue, uint64_t numbers)
{
    const mg_device *device = queue->device;
    const uint64_t threads = threads_for(device, mg_min(numbers, MERGE_THREADS));
    /* These blocks never wait, so they may fill a GPU. */
    const uint64_t most = device->copy_blocks
                              ? device->copy_blocks
                              : (uint64_t)device->identity.processors * MERGE_BLOCKS_ON_AN_SM;
    const uint64_t blocks = mg_min((numbers + threads - 1) / threads, most);
    return (mg_launch_head){.dev = (mg_device_state *)queue->device_state.address,
                            .kernel = MG_KERNEL_HALO_MERGE,
                            .threads = (uint16_t)threads,
                            .blocks = (uint16_t)blocks};
}

int mg_launch_stored(mg_queue *queue, const mg_launch_head *head, char *const fields[],
                     uint32_t count)
{
    if (!head->blocks)
        return MPI_SUCCESS;
    mg_launch launch;
    launch.head = *head;
    launch.head.carried = steps_holding(count * sizeof *fields);
    memcpy(launch.fields, fields, count * sizeof *fields);
    return hand_over(queue, &launch);
}

int mg_launch_copy_engine(mg_queue *queue, mg_device *device, const mg_step *step, unsigned actions)
{
    mg_launch launch;
    launch.head =
        (mg_launch_head){.kernel = MG_KERNEL_COPY_ENGINE, .blocks = 1, .count = 1, .carried = 1};
    complete(queue, &launch.head, 1, 0);
    launch.steps[0] = *step;
    launch.steps[0].actions = (uint8_t)actions;
    launch.steps[0].first_block = 0;
    mg_count_up(&queue->counts.launches);
    return device->ops->launch(device, &launch);
}

mg_launch_head mg_launch_plan_device_request(const mg_queue *queue, const mg_step steps[],
                                             uint16_t count)
{
    mg_launch_head head = {.count = count};
    for (const mg_step *step = steps; step < steps + count; step++)
        head.blocks = (uint16_t)mg_max(head.blocks, step->slices);
    complete(queue, &head, 1, 0);
    return head;
}

int mg_launch_team(mg_queue *queue, mg_launch *launch, uint64_t threads)
{
    complete(queue, &launch->head, threads, launch->team.piece * launch->team.size);
    launch->head.flags = MG_LAUNCH_WAITS;
    launch->head.carried = steps_holding(sizeof launch->team);
    return hand_over(queue, launch);
}

int mg_launch_combination(mg_queue *queue, const mg_combination *job)
{
    enum { BYTES_PER_THREAD = 16 };
    mg_launch launch;
    launch.head =
        mg_launch_plan_merge(queue, (job->bytes + BYTES_PER_THREAD - 1) / BYTES_PER_THREAD);
    launch.head.kernel = MG_KERNEL_REDUCE_LOCAL;
    launch.head.carried = steps_holding(sizeof *job);
    launch.combination = *job;
    return hand_over(queue, &launch);
}
