#include "cxl/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <unistd.h>

#include "cxl/survey.h"

/* The smallest ring has two holds. This ratio lets one host fill the pool with such rings. */
enum { BYTES_PER_HOLD = 32 << 10, LEAST_HOLDS = 128, FORMAT_LOCK = 0 };

static const char zeros[MG_POOL_PAGE];

static int check_unused(mg_medium *medium)
{
    mg_survey survey = {0};
    struct flock any = {.l_type = F_WRLCK};
    if (!fcntl(medium->descriptor, F_OFD_GETLK, &any) && any.l_type != F_UNLCK)
        return MG_FAIL(MPI_ERR_FILE_IN_USE, "%s is in use on this machine", medium->path);
    if (medium->bytes < MG_POOL_PAGE || mg_medium_check_header(medium) != MPI_SUCCESS)
        return MPI_SUCCESS;
    int status = mg_survey_take(&survey, medium, MG_ALL_SEATS);
    for (size_t i = 0; status == MPI_SUCCESS && i < survey.count; i++) {
        mg_card card;
        if (mg_seat_card(medium, survey.entries[i].seat, &card) && card.kernel != medium->kernel)
            status =
                MG_FAIL(MPI_ERR_FILE_IN_USE,
                        "the pool %s is in use by the host %s; if that is down, reclaim it first",
                        medium->path, card.name);
    }
    mg_survey_destroy(&survey);
    return status;
}

/* Skips a file's holes, since reading them would allocate them. */
static int check_blank(mg_medium *medium, uint64_t bytes)
{
    if (bytes >= MG_POOL_PAGE && mg_medium_check_header(medium) == MPI_SUCCESS)
        return MG_FAIL(MPI_ERR_FILE_EXISTS, "%s is a pool already; --force formats it anew",
                       medium->path);
    for (uint64_t at = 0; at < bytes; at += MG_POOL_PAGE) {
        char page[MG_POOL_PAGE];
        const off_t data =
            medium->is_device ? (off_t)at : lseek(medium->descriptor, (off_t)at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        at = data < 0 ? at : (uint64_t)data - (uint64_t)data % MG_POOL_PAGE;
        mg_medium_read(medium, at, page, sizeof page);
        if (memcmp(page, zeros, sizeof page) != 0)
            return MG_FAIL(
                MPI_ERR_FILE_EXISTS,
                "%s holds other data, or a pool of another version; --force overwrites it",
                medium->path);
    }
    return MPI_SUCCESS;
}

/* Allocates the file's pages now, since a full file system would later end a job with SIGBUS. */
static int make_room(mg_medium *medium, uint64_t bytes)
{
    if (medium->is_device && bytes > medium->bytes)
        return MG_FAIL(MPI_ERR_NO_SPACE, "%s is too small: it has %" PRIu64 " bytes", medium->path,
                       medium->bytes);
    if (medium->is_device || !(errno = posix_fallocate(medium->descriptor, 0, (off_t)bytes)))
        return MPI_SUCCESS;
    mg_message_set("%s cannot be given %" PRIu64 " bytes: %m", medium->path, bytes);
    return ftruncate(medium->descriptor, (off_t)medium->bytes) ? MPI_ERR_IO : MPI_ERR_NO_SPACE;
}

/* The old header is erased first and the new one written last, so that no host opens half a
 * pool. */
static int format(mg_medium *medium, const mg_pool_header *header, bool forces)
{
    if (!mg_medium_lock(medium, FORMAT_LOCK, true))
        return MG_FAIL(MPI_ERR_FILE_IN_USE, "%s cannot be locked: %m", medium->path);
    if (medium->bytes)
        MG_TRY(mg_medium_map(medium, medium->bytes));
    MG_TRY(check_unused(medium));
    if (!forces)
        MG_TRY(check_blank(medium, medium->is_device && header->bytes < medium->bytes
                                       ? header->bytes
                                       : medium->bytes));
    MG_TRY(make_room(medium, header->bytes));
    MG_TRY(mg_medium_map(medium, header->bytes));
    for (uint64_t page = 0; page < mg_first_page(header); page++)
        mg_medium_write(medium, page * MG_POOL_PAGE, zeros, sizeof zeros);
    mg_medium_write(medium, 0, header, sizeof *header);
    return MPI_SUCCESS;
}

int mg_pool_format(const char *path, uint64_t bytes, uint64_t hosts, bool forces)
{
    mg_medium medium;
    mg_pool_header header = {MG_POOL_MAGIC,
                             MG_POOL_VERSION,
                             bytes - bytes % MG_POOL_PAGE,
                             0,
                             hosts,
                             bytes / BYTES_PER_HOLD,
                             0};
    if (bytes < MG_POOL_LEAST_BYTES || bytes > MG_POOL_MOST_BYTES)
        return MG_FAIL(MPI_ERR_SIZE, "%" PRIu64 " bytes is too %s: a pool has from 2 MiB to 8 TiB",
                       bytes, bytes < MG_POOL_LEAST_BYTES ? "small" : "large");
    if (hosts - 1 >= MG_POOL_MOST_HOSTS)
        return MG_FAIL(MPI_ERR_ARG, "a pool has from 1 to %d hosts", MG_POOL_MOST_HOSTS);
    header.holds = header.holds < LEAST_HOLDS          ? LEAST_HOLDS
                   : header.holds > MG_POOL_MOST_HOLDS ? MG_POOL_MOST_HOLDS
                                                       : header.holds;
    if (mg_first_page(&header) > mg_pool_pages(bytes) / 4 * 3)
        return MG_FAIL(MPI_ERR_SIZE, "%" PRIu64 " bytes is too small for %" PRIu64 " hosts", bytes,
                       hosts);
    if (getrandom(&header.identity, sizeof header.identity, 0) < 0)
        return MG_FAIL(MPI_ERR_OTHER, "there are no random numbers: %m");
    header.check = mg_pool_check(0, &header, 7);
    const bool is_new = access(path, F_OK) != 0;
    int status = mg_medium_find(&medium, path, O_RDWR | (is_new ? O_CREAT | O_EXCL : 0));
    if (status == MPI_SUCCESS && (status = format(&medium, &header, forces)) != MPI_SUCCESS &&
        is_new)
        unlink(path);
    mg_medium_close(&medium);
    return status;
}
