/* Creates and maps segments of host memory, as declared in region.h. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "backend/region.h"
#include "util/error.h"

static char *map_file(int fd, uint64_t offset, uint64_t bytes)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (memory == MAP_FAILED)
        return NULL;
    /* A forked child must not keep the memory alive. */
    madvise(memory, bytes, MADV_DONTFORK);
    return memory;
}

int mg_segment_file_create(mg_descriptor *file)
{
    const int fd = memfd_create("mpix-gpu", MFD_CLOEXEC);
    if (fd >= 0 && !fchmod(fd, S_IRUSR | S_IWUSR))
        return mg_descriptor_offer(fd, file);
    const int status = MG_FAIL(MPI_ERR_NO_MEM, "cannot get shared memory: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return status;
}

uint64_t mg_segment_file_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur > INT64_MAX ? INT64_MAX
                                                                         : limit.rlim_cur;
}

int mg_segment_file_extend(const mg_descriptor *file, uint64_t offset, uint64_t bytes,
                           mg_region *region)
{
    /* These IDs must not collide with those that the GPU's driver gives its allocations. */
    static _Atomic uint64_t next_id = UINT64_C(1) << 46;
    /* Past the limit, ftruncate would end the process with SIGXFSZ. */
    const uint64_t limit = mg_segment_file_limit();
    if (offset + bytes > limit)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "cannot get %" PRIu64
            " bytes of shared memory: it counts as a file, and files are limited to %" PRIu64
            " bytes (ulimit -f)",
            bytes, limit);
    struct stat facts;
    char *memory = NULL;
    if (!ftruncate(file->fd, (off_t)(offset + bytes)) && !fstat(file->fd, &facts))
        memory = map_file(file->fd, offset, bytes);
    if (!memory)
        return MG_FAIL(MPI_ERR_NO_MEM, "cannot get %" PRIu64 " bytes of shared memory: %s", bytes,
                       strerror(errno));
    *region = (mg_region){.address = memory, .host = memory};
    region->name = (mg_region_name){.id = next_id++,
                                    .bytes = bytes,
                                    .memory = MG_MEMORY_SHARED,
                                    .file = {facts.st_ino, offset, *file}};
    return MPI_SUCCESS;
}

static int create_shared(uint64_t bytes, mg_region *region)
{
    mg_descriptor file;
    MG_TRY(mg_segment_file_create(&file));
    const int status = mg_segment_file_extend(&file, 0, bytes, region);
    if (status != MPI_SUCCESS)
        mg_descriptor_close(&file);
    return status;
}

int mg_segment_create(enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    if (memory == MG_MEMORY_SHARED)
        return create_shared(bytes, region);
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return MG_FAIL(MPI_ERR_NO_MEM, "cannot get %" PRIu64 " bytes of host memory", bytes);
    /* A fork must not move pages that a NIC or a GPU has pinned. */
    madvise(pages, bytes, MADV_DONTFORK);
    if (memory == MG_MEMORY_HOST)
        madvise(pages, bytes, MADV_HUGEPAGE);
    *region =
        (mg_region){.address = pages, .host = pages, .name = {.bytes = bytes, .memory = memory}};
    return MPI_SUCCESS;
}

static bool is_named_file(const struct stat *file, const mg_region_name *name)
{
    return S_ISREG(file->st_mode) && file->st_ino == name->file.inode &&
           (uint64_t)file->st_size >= name->file.offset + name->bytes;
}

/* /proc comes first, since it works even while a debugger holds the owner. */
static int open_file(const mg_descriptor *file)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", file->pid, file->fd);
    const int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return fd >= 0 ? fd : mg_descriptor_fetch(file);
}

int mg_segment_open(const mg_region_name *name, mg_region *region)
{
    struct stat file;
    char *memory = NULL;
    const int fd = open_file(&name->file.descriptor);
    /* The owner may have freed the segment, and reused the descriptor for another file. */
    if (fd >= 0 && !fstat(fd, &file)) {
        errno = ESTALE;
        if (is_named_file(&file, name))
            memory = map_file(fd, name->file.offset, name->bytes);
    }
    const int error = errno;
    if (fd >= 0)
        close(fd);
    if (!memory)
        return MG_FAIL(MPI_ERR_OTHER, "cannot map a peer's shared memory, of process %d: %s",
                       name->file.descriptor.pid, strerror(error));
    *region = (mg_region){.address = memory, .host = memory, .name = *name, .imported = true};
    return MPI_SUCCESS;
}

void mg_segment_close(mg_region *region)
{
    if (!region->host)
        return;
    munmap(region->host, region->name.bytes);
    if (!region->imported && region->name.memory == MG_MEMORY_SHARED)
        mg_descriptor_close(&region->name.file.descriptor);
    *region = (mg_region){0};
}

bool mg_host_has_page(const void *address)
{
    char *page = (char *)address - (uintptr_t)address % (uintptr_t)getpagesize();
    unsigned char resident;
    return !mincore(page, 1, &resident) || errno != ENOMEM;
}

bool mg_host_can_read(const void *address)
{
    char byte;
    const struct iovec to = {&byte, 1}, from = {(void *)address, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

/* Linux refuses to populate a mapping of I/O memory. Before 5.14 it refuses any. */
bool mg_host_is_memory(void *page)
{
    enum { POPULATE_READ = 22 };
    return madvise(page, 1, POPULATE_READ) == 0;
}
