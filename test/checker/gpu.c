/* Emulates FI_HMEM for CUDA, which sockets lacks. The provider gets a host bounce buffer, which a
 * copy engine fills when a write is triggered, and empties when one has arrived. */
#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

enum { NON_BLOCKING = 1, CAPTURE_RELAXED = 2, POOL_BYTES = 1 << 16 };

struct bounce_buffer {
    char *device, *host;
    size_t bytes;
    void *context;
    LIST_ENTRY(bounce_buffer) link;
};

static LIST_HEAD(, bounce_buffer) bounce_buffers;
/* It is made with the first of those. Making a stream may wait for the whole GPU. */
static void *stream;

bool uses_cuda(void)
{
    return setting("CHECKER_CUDA", 0);
}

/* The driver's calls take pointers and words, and return 0 or an error. */
static void call(const char *name, void *a, const void *b, size_t c, void *d)
{
    static void *driver;
    int (*function)(void *, const void *, size_t, void *);
    driver = driver ? driver : dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = driver ? dlsym(driver, name) : NULL;
    memcpy(&function, &symbol, sizeof symbol);
    if (!function || function(a, b, c, d))
        refuse(FI_EIO, name);
}

/* cxi asks the driver about GPU memory without making a context current, so its caller must. */
static void *need_context(void)
{
    void *context = NULL;
    call("cuCtxGetCurrent", (void *)&context, NULL, 0, NULL);
    if (!context)
        refuse(FI_EINVAL, "GPU memory is named on a thread with no context");
    return context;
}

static void copy(bounce_buffer *self, char *to, const char *from, size_t bytes)
{
    int mode = CAPTURE_RELAXED;
    void *popped;
    call("cuCtxPushCurrent_v2", self->context, NULL, 0, NULL);
    call("cuThreadExchangeStreamCaptureMode", &mode, NULL, 0, NULL);
    call("cuMemcpyAsync", to, from, bytes, stream);
    call("cuStreamSynchronize", stream, NULL, 0, NULL);
    call("cuThreadExchangeStreamCaptureMode", &mode, NULL, 0, NULL);
    call("cuCtxPopCurrent_v2", (void *)&popped, NULL, 0, NULL);
}

bounce_buffer *bounce_create(struct iovec *memory)
{
    bounce_buffer *self = malloc(sizeof *self);
    char *host = calloc(1, memory->iov_len);
    if (!self || !host)
        abort();
    *self = (bounce_buffer){memory->iov_base, host, memory->iov_len, need_context(), {0}};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is passed in a register */
    const void *flags = (const void *)(uintptr_t)NON_BLOCKING;
    if (!stream)
        call("cuStreamCreate", (void *)&stream, flags, 0, NULL);
    LIST_INSERT_HEAD(&bounce_buffers, self, link);
    memory->iov_base = host;
    return self;
}

void bounce_destroy(bounce_buffer *self)
{
    if (!self)
        return;
    LIST_REMOVE(self, link);
    free(self->host);
    free(self);
}

static bounce_buffer *find(const void *address, bool on_device)
{
    bounce_buffer *each;
    LIST_FOREACH (each, &bounce_buffers, link)
        if ((uintptr_t)address - (uintptr_t)(on_device ? each->device : each->host) < each->bytes)
            break;
    return each;
}

bool is_gpu_memory(const struct iovec *from)
{
    return find(from->iov_base, true);
}

void need_context_for(const struct iovec *from)
{
    if (is_gpu_memory(from))
        need_context();
}

void read_memory(char *to, struct iovec from)
{
    bounce_buffer *self = find(from.iov_base, true);
    if (self)
        copy(self, to, from.iov_base, from.iov_len);
    else
        memcpy(to, from.iov_base, from.iov_len);
}

void bounce_write(const char *arrived, size_t bytes)
{
    bounce_buffer *self = find(arrived, false);
    if (self)
        copy(self, self->device + (arrived - self->host), arrived, bytes);
}

void *pin_pool(void)
{
    void *pool = aligned_alloc(POOL_BYTES, POOL_BYTES);
    checker.pins++;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is passed in a register */
    const void *bytes = (const void *)(uintptr_t)POOL_BYTES;
    if (uses_cuda() && need_context())
        call("cuMemHostRegister_v2", pool, bytes, 0, NULL);
    return pool;
}

/* It waits for the process's kernels. */
void unpin_pool(void *pool)
{
    if (pool && uses_cuda() && need_context())
        call("cuMemHostUnregister", pool, NULL, 0, NULL);
    free(pool);
}
