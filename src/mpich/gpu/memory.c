/* The driver takes 0.15 us to say that it does not know an address, and MPICH asks several times a
 * message. So the heap, the thread's stack and MPICH's own buffers are recognised here. */
#include "mpich/gpu/memory.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "mpich/gpu/declared.h"
#include "mpix_gpu.h"

enum { HOST_RANGES = 8, LARGE_RANGE_BYTES = 1 << 20 };

static void *const never = NULL, *const always = (void *)&never;
void *const *mg_driver_watch = &never;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uintptr_t range_starts[HOST_RANGES], range_ends[HOST_RANGES];

static void (*tell_of_driver)(void);

static void watch(void *const *word)
{
    __atomic_store_n(&mg_driver_watch, word, __ATOMIC_RELEASE);
}

void mg_memory_add_host_range(const void *start, size_t bytes)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; bytes >= LARGE_RANGE_BYTES && i < HOST_RANGES; i++)
        if (!range_ends[i]) {
            range_starts[i] = (uintptr_t)start;
            range_ends[i] = (uintptr_t)start + bytes;
            break;
        }
    pthread_mutex_unlock(&lock);
}

void mg_memory_remove_host_range(const void *start)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < HOST_RANGES; i++)
        if (range_starts[i] == (uintptr_t)start)
            range_ends[i] = 0;
    pthread_mutex_unlock(&lock);
}

#ifdef MG_WITH_GPU
static uintptr_t first_break;

static __attribute__((constructor)) void note_first_break(void)
{
    first_break = (uintptr_t)sbrk(0);
}

/* Only the part that is in use counts, since an unlimited stack has other mappings in its way. */
static bool is_on_own_stack(uintptr_t address)
{
    static _Thread_local struct {
        void *low;
        size_t bytes;
    } stack;
    pthread_attr_t attributes;
    if (!stack.bytes && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstack(&attributes, &stack.low, &stack.bytes);
        pthread_attr_destroy(&attributes);
    }
    stack.bytes += !stack.bytes;
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0), low = (uintptr_t)stack.low;
    return low <= frame && frame <= address && address < low + stack.bytes;
}

static bool is_known_host_memory(uintptr_t address)
{
    if (first_break <= address && address < (uintptr_t)sbrk(0))
        return true;
    for (int i = 0; i < HOST_RANGES; i++) {
        const uintptr_t start = range_starts[i];
        /* The second look shows that the end belongs to this start. */
        if (start <= address && address < range_ends[i] && start == range_starts[i])
            return true;
    }
    return is_on_own_stack(address);
}

static int name_library(struct dl_phdr_info *library, size_t size, void *name)
{
    (void)size;
    *(const char **)name = library->dlpi_name;
    return 0;
}

/* Returns the link from the last loaded library to the next one, which stays null until any other
 * is loaded. The last one is never unloaded. */
static void *const *find_end_of_libraries(void)
{
    const char *name = NULL;
    struct link_map *last = NULL;
    dl_iterate_phdr(name_library, (void *)&name);
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    return library && !dlinfo(library, RTLD_DI_LINKMAP, (void *)&last)
               ? (void *const *)&last->l_next
               : &always;
}

static bool has_driver;

/* Some library has been loaded since MPI started. The next one could not be noticed, so the driver
 * is loaded now, if the machine has one. */
static void find_driver(void)
{
    void *driver = dlopen(mg_gpu_driver_file, RTLD_LAZY);
    has_driver = driver && mg_gpu_driver_attach(driver);
    if (has_driver)
        tell_of_driver();
    watch(has_driver ? &always : &never);
}

static void watch_for_driver(void)
{
    void *const *end = find_end_of_libraries();
    watch(dlopen(mg_gpu_driver_file, RTLD_LAZY | RTLD_NOLOAD) ? &always : end);
}

static int find_gpu(const void *address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver);
    return has_driver && !is_known_host_memory((uintptr_t)address) ? mg_gpu_find_owner(address)
                                                                   : MG_NO_OWNER;
}
#endif

int mg_memory_kind(void)
{
#if defined MG_WITH_CUDA
    return MPIX_GPU_STREAM_CUDA;
#elif defined MG_WITH_HIP
    return MPIX_GPU_STREAM_HIP;
#else
    return MPIX_GPU_STREAM_HOST;
#endif
}

bool mg_memory_has_devices(void)
{
    return mg_memory_kind() != MPIX_GPU_STREAM_HOST || mg_declared_exists();
}

void mg_memory_start(void (*on_driver)(void))
{
    tell_of_driver = on_driver;
#ifdef MG_WITH_GPU
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_driver);
#endif
    if (mg_declared_exists())
        watch(&always);
    if (mg_memory_has_driver())
        on_driver();
}

int mg_memory_find_owner(const void *address)
{
    if (!mg_memory_is_watched())
        return MG_NO_OWNER;
    if (mg_declared_exists())
        return mg_declared_holds(address) ? 0 : MG_NO_OWNER;
#ifdef MG_WITH_GPU
    return find_gpu(address);
#else
    return MG_NO_OWNER;
#endif
}

/* A look-up ends the watch if the machine has no driver. */
bool mg_memory_has_driver(void)
{
    mg_memory_find_owner(NULL);
    return mg_memory_is_watched();
}

bool mg_is_device_memory(const void *address)
{
    return mg_memory_find_owner(address) != MG_NO_OWNER;
}

int mg_memory_open_owner(const void *address, const mg_settings *settings, mg_device **device)
{
#ifdef MG_WITH_GPU
    if (!mg_declared_exists())
        return mg_gpu_open_owner(address, settings, device);
#endif
    (void)address;
    return mg_declared_open(settings, device);
}
