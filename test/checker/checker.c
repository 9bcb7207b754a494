/* Implements libfabric's entry points, the fabric, the domain, and the NIC's thread. */
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "objects.h"

enum {
    NIC_SLEEP_US = 300,
    MAX_HELD = 1024,
    CXI_MR_MODES = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
    VERBS_MR_MODES = FI_MR_LOCAL | FI_MR_ALLOCATED,
    FIRST_STANDARD_KEY = 100
};

typedef struct fabric {
    wrapper wrapper;
    struct fi_ops_fabric own;
    const struct fi_ops_fabric *real;
} fabric;

typedef struct domain {
    wrapper wrapper;
    struct fi_ops_domain own;
    struct fi_ops_mr own_mr;
    const struct fi_ops_domain *real;
    const struct fi_ops_mr *mr;
    struct fi_info *info; /* the sockets provider's */
    bool hmem, uses_descriptors;
} domain;

checker_controls checker;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
/* LeakSanitizer crashes on the thread-local storage that a module gets by default. */
static _Thread_local int depth __attribute__((tls_model("initial-exec")));

static struct fi_deferred_work *held[MAX_HELD];
static atomic_int held_count;
static char real_fabric[64];

static void *find_real(const char *name)
{
    void *library = dlopen("libfabric.so.1", RTLD_NOW),
         *found = library ? dlsym(library, name) : NULL;
    if (!found)
        refuse(0, "libfabric cannot be loaded");
    return found;
}

#define REAL(name) ((__typeof__(name) *)find_real(#name))

void enter(void)
{
    while (checker.frozen && !depth)
        usleep(NIC_SLEEP_US);
    pthread_mutex_lock(&lock);
    depth++;
}

int leave(int result)
{
    depth--;
    pthread_mutex_unlock(&lock);
    return result;
}

int refuse(int error, const char *rule)
{
    checker.violation = rule;
    if (checker.lenient)
        return -error;
    fprintf(stderr, "checker: %s\n", rule);
    abort();
}

bool has_fault(const char *name)
{
    const char *fault = getenv("CHECKER_FAULT");
    return fault && !strcmp(fault, name);
}

bool is_verbs(void)
{
    const char *provider = getenv("CHECKER_PROVIDER");
    return provider && !strcmp(provider, "verbs");
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

void *wrap_object(struct fid *object, size_t bytes)
{
    wrapper *self = allocate(bytes);
    *self = (wrapper){*object->ops, object->ops};
    self->own.close = close_object;
    object->ops = &self->own;
    return self;
}

int close_object(struct fid *object)
{
    wrapper *self = STATE_OF(wrapper, object);
    enter();
    const int result = self->real->close(object);
    if (!result)
        free(self);
    return leave(result);
}

static void *emulate_nic(void *unused)
{
    for (;; usleep(NIC_SLEEP_US)) {
        pthread_mutex_lock(&lock);
        depth++;
        for (int i = 0, count = checker.holding ? 0 : atomic_exchange(&held_count, 0); i < count;
             i++)
            if (queue_work(held[i]))
                abort();
        poll_doorbells();
        progress_queues();
        leave(0);
    }
    return unused;
}

/* The NIC's thread must stop before libfabric unloads the provider. */
static void halt_nic(void)
{
    pthread_mutex_lock(&lock);
}

static void start_nic(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, emulate_nic, NULL) || pthread_detach(thread) ||
        atexit(halt_nic))
        abort();
}

static int get_depth(struct fid *object, size_t *slots)
{
    (void)object;
    *slots = count_slots();
    return 0;
}

static int use_descriptors(struct fid *object, bool enable)
{
    STATE_OF(domain, object)->uses_descriptors = enable;
    return 0;
}

static int domain_extensions(struct fid *object, const char *name, uint64_t flags, void **ops,
                             void *context)
{
    static mg_cxi_domain_ops extensions = {.use_descriptors = use_descriptors,
                                           .get_depth = get_depth};
    (void)object, (void)flags, (void)context;
    *ops = &extensions;
    return strcmp(name, "dom_ops_v3") != 0 && strcmp(name, "dom_ops_v5") != 0 ? -FI_EINVAL : 0;
}

static int domain_control(struct fid *object, int command, void *argument)
{
    (void)object;
    if (is_verbs())
        return -FI_ENOSYS;
    if (command != FI_QUEUE_WORK)
        return refuse(FI_EINVAL, "work cannot be cancelled, and a flush stops the whole domain");
    if (checker.holding && held_count < MAX_HELD) {
        held[held_count++] = argument;
        return 0;
    }
    enter();
    return leave(queue_work(argument));
}

static int domain_counter(struct fid_domain *object, struct fi_cntr_attr *attributes,
                          struct fid_cntr **made, void *context)
{
    enter();
    const int result = STATE_OF(domain, object)->real->cntr_open(object, attributes, made, context);
    return leave(open_counter(result, *made));
}

static int domain_queue(struct fid_domain *object, struct fi_cq_attr *attributes,
                        struct fid_cq **made, void *context)
{
    enter();
    const int result = STATE_OF(domain, object)->real->cq_open(object, attributes, made, context);
    return leave(open_queue(result, *made));
}

static int domain_endpoint(struct fid_domain *object, struct fi_info *info, struct fid_ep **made,
                           void *context)
{
    const domain *self = STATE_OF(domain, object);
    if (!is_verbs() && info->caps & FI_HMEM && !self->uses_descriptors)
        return refuse(FI_EINVAL, "without descriptors, each write asks the GPU's driver");
    enter();
    const int result = self->real->endpoint(object, self->info, made, context);
    return leave(open_endpoint(result, *made, info));
}

static int domain_register(struct fid *object, const struct fi_mr_attr *attributes, uint64_t flags,
                           struct fid_mr **made)
{
    const domain *self = STATE_OF(domain, object);
    const bool on_gpu = attributes->iface != FI_HMEM_SYSTEM;
    if (on_gpu && !self->hmem)
        return refuse(FI_EINVAL, "GPU memory needs FI_HMEM");
    if (on_gpu && !(attributes->iface == FI_HMEM_CUDA && uses_cuda()))
        return -FI_ENOSYS;
    if (attributes->requested_key < FIRST_STANDARD_KEY || attributes->requested_key > UINT32_MAX)
        return refuse(FI_EINVAL, "a standard region's key has 32 bits, and is not below 100");
    enter();
    struct iovec memory = *attributes->mr_iov;
    struct fi_mr_attr plain = *attributes;
    plain.mr_iov = &memory;
    plain.iface = FI_HMEM_SYSTEM;
    bounce_buffer *bounce = on_gpu ? bounce_create(&memory) : NULL;
    const int result = self->mr->regattr(object, &plain, 0, made);
    return leave(open_registration(result, *made, bounce, flags));
}

static void set_name(char **name, const char *text)
{
    free(*name);
    *name = strdup(text);
}

static const char *real_nic(void)
{
    return getenv("TEST_NODES") ? "test0" : "lo";
}

static struct fi_info *as_sockets(const struct fi_info *info)
{
    struct fi_info *copy = REAL(fi_dupinfo)(info);
    set_name(&copy->fabric_attr->prov_name, "sockets");
    if (is_verbs() && copy->domain_attr->name) {
        set_name(&copy->domain_attr->name, real_nic());
        set_name(&copy->fabric_attr->name, real_fabric);
    }
    copy->caps &= ~FI_HMEM;
    copy->rx_attr->caps &= ~FI_HMEM;
    copy->domain_attr->mr_mode = 0;
    return copy;
}

static int domain_close(struct fid *object)
{
    struct fi_info *info = STATE_OF(domain, object)->info;
    const int result = close_object(object);
    if (!result)
        REAL(fi_freeinfo)(info);
    return result;
}

static int fabric_domain(struct fid_fabric *object, struct fi_info *info, struct fid_domain **made,
                         void *context)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    struct fi_info *real = as_sockets(info);
    const int result = STATE_OF(fabric, object)->real->domain(object, real, made, context);
    if (result) {
        REAL(fi_freeinfo)(real);
        return result;
    }
    domain *self = wrap_object(&(*made)->fid, sizeof *self);
    self->info = real;
    self->hmem = info->caps & FI_HMEM;
    self->wrapper.own.close = domain_close;
    self->wrapper.own.control = domain_control;
    self->wrapper.own.ops_open = domain_extensions;
    self->own = *(self->real = (*made)->ops);
    self->own.cntr_open = domain_counter;
    self->own.cq_open = domain_queue;
    self->own.endpoint = domain_endpoint;
    self->own_mr = *(self->mr = (*made)->mr);
    self->own_mr.regattr = domain_register;
    (*made)->ops = &self->own;
    (*made)->mr = &self->own_mr;
    return pthread_once(&started, start_nic);
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **made, void *context)
{
    struct fi_fabric_attr real = *attributes;
    real.prov_name = "sockets";
    real.name = is_verbs() ? real_fabric : real.name;
    const int result = REAL(fi_fabric)(&real, made, context);
    if (result)
        return result;
    fabric *self = wrap_object(&(*made)->fid, sizeof *self);
    self->own = *(self->real = (*made)->ops);
    self->own.domain = fabric_domain;
    (*made)->ops = &self->own;
    return 0;
}

/* A node of an InfiniBand cluster, whose first adapter is for storage. */
static struct fi_info *list_adapters(struct fi_info *real)
{
    static const char *const names[][2] = {{"mlx5_0", "IB-0xfec0000000000001"},
                                           {"mlx5_1", "IB-0xfe80000000000000"},
                                           {"mlx5_1-xrc", "IB-0xfe80000000000000"},
                                           {"mlx5_2", "IB-0xfe80000000000000"}};
    struct fi_info *first = NULL;
    for (size_t i = sizeof names / sizeof *names; i--;) {
        struct fi_info *each = REAL(fi_dupinfo)(real);
        set_name(&each->domain_attr->name, names[i][0]);
        set_name(&each->fabric_attr->name, names[i][1]);
        each->next = first;
        first = each;
    }
    snprintf(real_fabric, sizeof real_fabric, "%s", real->fabric_attr->name);
    REAL(fi_freeinfo)(real);
    return first;
}

/* The only real NIC is the loopback interface, unless the ranks are in namespaces of their own. */
int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **found)
{
    const char *wanted = hints->fabric_attr->prov_name, *nic = real_nic();
    const int mr_modes = is_verbs() ? VERBS_MR_MODES : CXI_MR_MODES;
    if ((wanted && strcmp(wanted, is_verbs() ? "verbs" : "cxi") != 0) ||
        (hints->domain_attr->mr_mode & mr_modes) != mr_modes ||
        (is_verbs() && hints->caps & FI_TRIGGER) || (hints->caps & FI_HMEM && has_fault("no-hmem")))
        return -FI_ENODATA;
    struct fi_info *real = as_sockets(hints);
    const int result = REAL(fi_getinfo)(version, node, service, flags, real, found);
    REAL(fi_freeinfo)(real);
    struct fi_info *all = result ? NULL : *found, *each = all;
    while (each &&
           (strcmp(each->domain_attr->name, nic) != 0 || each->addr_format != FI_SOCKADDR_IN))
        each = each->next;
    *found = each ? REAL(fi_dupinfo)(each) : NULL;
    REAL(fi_freeinfo)(all);
    if (!*found)
        return -FI_ENODATA;
    set_name(&(*found)->fabric_attr->prov_name, is_verbs() ? "verbs;ofi_rxm" : "cxi");
    (*found)->caps |= hints->caps & FI_HMEM;
    (*found)->domain_attr->mr_mode = mr_modes;
    (*found)->domain_attr->cq_data_size = sizeof(uint32_t);
    (*found)->rx_attr->caps |= hints->caps & FI_HMEM;
    (*found)->tx_attr->msg_order = (*found)->rx_attr->msg_order = FI_ORDER_SAS;
    (*found)->tx_attr->size = TX_SIZE;
    *found = is_verbs() ? list_adapters(*found) : *found;
    return 0;
}

uint32_t fi_version(void)
{
    return REAL(fi_version)();
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

const char *fi_strerror(int error)
{
    return REAL(fi_strerror)(error);
}
