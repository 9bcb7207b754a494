#include "cxl/medium.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/map.h"

int mg_cxl_number(const char *name, uint64_t least, uint64_t most, uint64_t *value)
{
    const char *text = getenv(name);
    char *end;
    if (!text || !*text)
        return MPI_SUCCESS;
    errno = 0;
    const uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < least || number > most)
        return MG_FAIL(MPI_ERR_ARG,
                       "%s is \"%.40s\", but must be a number from %" PRIu64 " to %" PRIu64, name,
                       text, least, most);
    *value = number;
    return MPI_SUCCESS;
}

int mg_cxl_choice(const char *name, const char *const words[], int *value)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return MPI_SUCCESS;
    char known[96] = "";
    for (int i = 0; words[i]; i++) {
        if (!strcasecmp(text, words[i])) {
            *value = i;
            return MPI_SUCCESS;
        }
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
                 !i             ? ""
                 : words[i + 1] ? ", "
                                : " or ",
                 words[i]);
    }
    return MG_FAIL(MPI_ERR_ARG, "%s is \"%.40s\", but must be %s", name, text, known);
}

static bool read_line(const char *path, char *text, int room)
{
    FILE *file = fopen(path, "re");
    const bool found = file && fgets(text, room, file);
    if (file)
        fclose(file);
    return found;
}

/* Returns 0 if the device has no such attribute. */
static uint64_t ask_device(dev_t device, const char *attribute)
{
    char path[96], text[32];
    snprintf(path, sizeof path, "/sys/dev/char/%u:%u/%s", major(device), minor(device), attribute);
    return read_line(path, text, sizeof text) ? strtoull(text, NULL, 0) : 0;
}

static bool is_dax(dev_t device)
{
    char path[96], target[PATH_MAX];
    snprintf(path, sizeof path, "/sys/dev/char/%u:%u/subsystem", major(device), minor(device));
    return realpath(path, target) && !strcmp(strrchr(target, '/'), "/dax");
}

static int refuse_kind(const mg_medium *self)
{
    return MG_FAIL(MPI_ERR_FILE, "%s is neither a dax device nor an ordinary file", self->path);
}

int mg_medium_find(mg_medium *self, const char *path, int flags)
{
    struct stat facts;
    char boot[64] = "";
    *self = (mg_medium){.descriptor = -1, .alignment = MG_POOL_PAGE};
    snprintf(self->path, sizeof self->path, "%s", path);
    /* Check the kind first, since opening some devices has side effects. */
    if (!stat(path, &facts) && !S_ISREG(facts.st_mode) &&
        !(S_ISCHR(facts.st_mode) && is_dax(facts.st_rdev)))
        return refuse_kind(self);
    self->descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0600);
    if (self->descriptor < 0 || fstat(self->descriptor, &facts))
        return MG_FAIL(MPI_ERR_FILE, "the pool %s cannot be opened: %m%s", self->path,
                       errno == ENOENT && !(flags & O_CREAT) ? "; mpix-cxl-pool format makes one"
                                                             : "");
    self->is_device = S_ISCHR(facts.st_mode);
    self->bytes = self->is_device ? ask_device(facts.st_rdev, "size") : (uint64_t)facts.st_size;
    if (self->is_device) {
        const uint64_t alignment = ask_device(facts.st_rdev, "align");
        self->alignment = alignment ? alignment : 2 << 20;
    }
    read_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    self->kernel = mg_pool_check(mg_hash_text(boot), (uint64_t[]){facts.st_dev, facts.st_ino}, 2);
    return MPI_SUCCESS;
}

static void unmap(mg_medium *self)
{
    if (self->lines.simulation)
        mg_simulation_destroy(self->lines.simulation);
    if (self->mapping)
        munmap(self->mapping, self->mapped);
    self->lines = (mg_lines){0};
    self->mapping = NULL;
}

static int choose_coherence(mg_medium *self)
{
    enum { SOFTWARE, HARDWARE, SIMULATED };
    int mode = SOFTWARE, locks_edges = !MG_STREAMS_ARE_EXACT;
    uint64_t seed = 1;
    MG_TRY(mg_cxl_choice("MPIX_CXL_COHERENCE",
                         (const char *[]){"software", "hardware", "simulated", NULL}, &mode));
    MG_TRY(mg_cxl_choice("MPIX_CXL_EDGES", (const char *[]){"stream", "lock", NULL}, &locks_edges));
    MG_TRY(mg_cxl_number("MPIX_CXL_SEED", 0, UINT32_MAX, &seed));
    const bool exact =
        mode == HARDWARE || (!locks_edges && (MG_STREAMS_ARE_EXACT || mode == SIMULATED));
    self->lines = (mg_lines){self->mapping, NULL, mode == HARDWARE, exact};
    if (mode == SOFTWARE && !mg_cpu_suits())
        return MG_FAIL(
            MPI_ERR_UNSUPPORTED_OPERATION,
            "this processor cannot flush lines of 64 bytes; if the pool is coherent, set "
            "MPIX_CXL_COHERENCE=hardware");
    if (mode != SIMULATED)
        return MPI_SUCCESS;
    self->lines.simulation =
        mg_simulation_create(self->mapping, self->mapped, seed, exact, getenv("MPIX_CXL_OMIT"));
    if (!self->lines.simulation)
        return MG_NO_MEMORY();
    self->lines.base = mg_simulation_base(self->lines.simulation);
    return MPI_SUCCESS;
}

int mg_medium_map(mg_medium *self, uint64_t bytes)
{
    const bool writes = (fcntl(self->descriptor, F_GETFL) & O_ACCMODE) == O_RDWR;
    unmap(self);
    self->mapped = (bytes + self->alignment - 1) / self->alignment * self->alignment;
    char *mapping = mmap(NULL, self->mapped, PROT_READ | (writes ? PROT_WRITE : 0), MAP_SHARED,
                         self->descriptor, 0);
    if (mapping == MAP_FAILED)
        return MG_FAIL(MPI_ERR_FILE, "the pool %s cannot be mapped: %m", self->path);
    self->mapping = mapping;
    return choose_coherence(self);
}

void mg_medium_close(mg_medium *self)
{
    unmap(self);
    if (self->descriptor >= 0)
        close(self->descriptor);
    self->descriptor = -1;
}

void mg_medium_read(const mg_medium *self, uint64_t at, void *data, uint64_t bytes)
{
    mg_lines_invalidate(&self->lines, at, bytes);
    mg_lines_refresh(&self->lines, "records in");
    for (uint64_t done = 0; done < bytes; done += sizeof(uint64_t)) {
        const uint64_t word =
            __atomic_load_n((uint64_t *)(self->lines.base + at + done), __ATOMIC_ACQUIRE);
        memcpy((char *)data + done, &word, sizeof word);
    }
}

void mg_medium_write(const mg_medium *self, uint64_t at, const void *data, uint64_t bytes)
{
    mg_lines_stream(&self->lines, at, data, bytes);
    mg_lines_publish(&self->lines, "records out");
}

int mg_medium_check_header(mg_medium *self)
{
    static const mg_pool_header blank, ours = {.magic = MG_POOL_MAGIC};
    const mg_pool_header *header = &self->header;
    mg_medium_read(self, 0, &self->header, sizeof *header);
    if (!memcmp(header, &blank, sizeof blank))
        return MG_FAIL(MPI_ERR_FILE, "%s is not formatted: see mpix-cxl-pool format", self->path);
    if (memcmp(header->magic, ours.magic, sizeof ours.magic) != 0)
        return MG_FAIL(MPI_ERR_FILE, "%s is not a pool: it holds other data", self->path);
    if (header->version != MG_POOL_VERSION)
        return MG_FAIL(MPI_ERR_FILE,
                       "the pool %s has format version %" PRIu64
                       ", but this release reads version %d",
                       self->path, header->version, MG_POOL_VERSION);
    if (header->check != mg_pool_check(0, header, 7) || header->bytes > MG_POOL_MOST_BYTES ||
        header->hosts - 1 >= MG_POOL_MOST_HOSTS || header->holds - 1 >= MG_POOL_MOST_HOLDS ||
        mg_first_page(header) >= header->bytes / MG_POOL_PAGE)
        return MG_FAIL(MPI_ERR_FILE, "the header of the pool %s is damaged", self->path);
    if (header->bytes > self->bytes)
        return MG_FAIL(MPI_ERR_FILE,
                       "the pool %s is too small: it has %" PRIu64
                       " bytes, but was formatted with %" PRIu64,
                       self->path, self->bytes, header->bytes);
    return MPI_SUCCESS;
}

int mg_medium_open(mg_medium *self, const char *path, int flags)
{
    MG_TRY(mg_medium_find(self, path, flags));
    if (self->bytes < MG_POOL_PAGE)
        return MG_FAIL(MPI_ERR_FILE,
                       "%s is too small to be a pool: it has %" PRIu64
                       " bytes; see mpix-cxl-pool format",
                       self->path, self->bytes);
    MG_TRY(mg_medium_map(self, MG_POOL_PAGE));
    MG_TRY(mg_medium_check_header(self));
    return mg_medium_map(self, self->header.bytes);
}

bool mg_medium_is_locked(const mg_medium *self, uint64_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)byte, .l_len = 1};
    return fcntl(self->descriptor, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

bool mg_medium_lock(const mg_medium *self, uint64_t byte, bool locks)
{
    struct flock lock = {.l_type = locks ? F_WRLCK : F_UNLCK, .l_start = (off_t)byte, .l_len = 1};
    return !fcntl(self->descriptor, F_OFD_SETLK, &lock);
}
