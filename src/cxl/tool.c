/* mpix-cxl-pool: the command that formats, lists and reclaims a pool. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "cxl/arena.h"
#include "cxl/format.h"

static const char usage[] =
    "Usage: mpix-cxl-pool format PATH SIZE [--hosts N] [--force]\n"
    "       mpix-cxl-pool list PATH\n"
    "       mpix-cxl-pool reclaim PATH [SEAT]\n"
    "\n"
    "PATH is a dax device, or an ordinary file.\n"
    "\n"
    "format   makes a pool of SIZE bytes, such as 256M or 16GiB, for N hosts (default 32).\n"
    "         It overwrites nothing but zeros without --force, and never a pool in use.\n"
    "list     shows the hosts, the objects and the free space, and changes nothing.\n"
    "reclaim  frees what this host's dead processes held, as each new job does. With SEAT,\n"
    "         it frees that seat and all that it holds. Its host must be down,\n"
    "         or have reclaimed its own and be idle.\n";

/* Units are powers of 1024. */
static bool parse_number(const char *text, bool has_unit, uint64_t *number)
{
    static const char letters[] = "KMGT";
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno)
        return false;
    end += strspn(end, " ");
    const char *unit = has_unit && *end ? strchr(letters, toupper((unsigned char)*end)) : NULL;
    const int shift = unit ? 10 * (int)(unit - letters + 1) : 0;
    end += unit != NULL;
    if (*number > UINT64_MAX >> shift)
        return false;
    *number <<= shift;
    return !*end || (has_unit && !strcasecmp(end, "B")) || (unit && !strcasecmp(end, "iB"));
}

/* Only the holder's own machine can tell that it has died. */
static bool is_abandoned(const mg_medium *medium, const mg_survey_entry *entry)
{
    mg_card card;
    return mg_hold_state(&entry->hold) != MG_HOLD_LINKED &&
           mg_seat_card(medium, entry->seat, &card) && card.kernel == medium->kernel &&
           !mg_medium_is_locked(medium, mg_hold_holder(&entry->hold));
}

static void list_seats(const mg_medium *medium, const mg_survey *survey)
{
    for (uint64_t seat = 0; seat < medium->header.hosts; seat++) {
        mg_card card;
        uint64_t closed;
        size_t holds = 0;
        for (size_t i = 0; i < survey->count; i++)
            holds += survey->entries[i].seat == seat;
        mg_medium_read(medium, mg_seat_at(seat) + offsetof(mg_seat, closed), &closed,
                       sizeof closed);
        if (mg_seat_card(medium, seat, &card))
            printf("seat %" PRIu64 ": host %s, %zu holds%s\n", seat, card.name, holds,
                   card.kernel == medium->kernel ? ", on this machine" : "");
        else if (closed)
            printf("seat %" PRIu64 ": shut, with no host\n", seat);
    }
}

static void list_objects(const mg_medium *medium, const mg_survey *survey)
{
    uint64_t free_pages = medium->header.bytes / MG_POOL_PAGE - mg_first_page(&medium->header),
             dead_pages = 0;
    size_t objects = 0;
    for (size_t first = 0, end; first < survey->count; first = end, objects++) {
        mg_hold hold = survey->entries[first].hold;
        bool abandoned = true;
        mg_name_tidy(hold.name);
        printf("object %s: %" PRIu64 " bytes at %" PRIu64 ", held by seat", hold.name,
               (uint64_t)hold.pages * MG_POOL_PAGE, (uint64_t)hold.page * MG_POOL_PAGE);
        for (end = first; end < survey->count && survey->entries[end].hold.id == hold.id; end++) {
            abandoned &= is_abandoned(medium, &survey->entries[end]);
            printf("%s %" PRIu32, end > first ? "," : "", survey->entries[end].seat);
        }
        puts(abandoned ? "; abandoned" : "");
        free_pages -= hold.pages < free_pages ? hold.pages : free_pages;
        dead_pages += abandoned ? hold.pages : 0;
    }
    printf("%zu objects, %" PRIu64 " bytes free, %" PRIu64 " bytes to be reclaimed\n", objects,
           free_pages * MG_POOL_PAGE, dead_pages * MG_POOL_PAGE);
}

static int list(const mg_medium *medium, const mg_survey *survey)
{
    const mg_pool_header *header = &medium->header;
    printf("pool: format version %" PRIu64 ", %" PRIu64 " bytes, %" PRIu64 " seats of %" PRIu64
           " holds\n",
           header->version, header->bytes, header->hosts, header->holds);
    list_seats(medium, survey);
    list_objects(medium, survey);
    return MPI_SUCCESS;
}

static int vacate(const mg_medium *medium, const mg_survey *survey, const char *number)
{
    uint64_t seat;
    if (!parse_number(number, false, &seat) || seat >= medium->header.hosts)
        return MG_FAIL(MPI_ERR_ARG,
                       "the seat must be a number from 0 to %" PRIu64 ", as list shows it",
                       medium->header.hosts - 1);
    for (size_t i = 0; i < survey->count; i++)
        if (survey->entries[i].seat == seat &&
            mg_hold_state(&survey->entries[i].hold) != MG_HOLD_LINKED &&
            mg_medium_is_locked(medium, mg_hold_holder(&survey->entries[i].hold)))
            return MG_FAIL(MPI_ERR_FILE_IN_USE,
                           "seat %" PRIu64 " is in use by a process on this machine", seat);
    mg_seat_vacate(medium, seat);
    return MPI_SUCCESS;
}

/* Lists the pool, or vacates a seat. */
static int visit(const char *path, const char *seat)
{
    mg_medium medium;
    mg_survey survey = {0};
    int status = mg_medium_open(&medium, path, seat ? O_RDWR : O_RDONLY);
    if (status == MPI_SUCCESS)
        status = mg_survey_take(&survey, &medium, MG_ALL_SEATS);
    if (status == MPI_SUCCESS)
        status = seat ? vacate(&medium, &survey, seat) : list(&medium, &survey);
    mg_survey_destroy(&survey);
    mg_medium_close(&medium);
    return status;
}

static int reclaim(const char *path)
{
    mg_arena *arena;
    MG_TRY(mg_arena_open(path, &arena));
    mg_arena_close(arena);
    return MPI_SUCCESS;
}

static int format(const char *path, const char *size, const char *hosts, bool forces)
{
    uint64_t bytes, seats = MG_POOL_USUAL_HOSTS;
    if (!parse_number(size, true, &bytes))
        return MG_FAIL(MPI_ERR_ARG,
                       "the size is \"%.40s\", but must be a whole number such as 256M or 16GiB",
                       size);
    if (hosts && !parse_number(hosts, false, &seats))
        return MG_FAIL(MPI_ERR_ARG, "--hosts is \"%.40s\", but must be a number", hosts);
    MG_TRY(mg_pool_format(path, bytes, seats, forces));
    return visit(path, NULL);
}

static int run(int count, char *const words[], const char *hosts, bool forces)
{
    if (count == 3 && !strcmp(words[0], "format"))
        return format(words[1], words[2], hosts, forces);
    if (count == 2 && !hosts && !forces && !strcmp(words[0], "list"))
        return visit(words[1], NULL);
    if ((count == 2 || count == 3) && !hosts && !forces && !strcmp(words[0], "reclaim"))
        return count == 3 ? visit(words[1], words[2]) : reclaim(words[1]);
    return MG_FAIL(MPI_ERR_ARG,
                   "the command is format PATH SIZE, list PATH or reclaim PATH [SEAT]; see --help");
}

int main(int argc, char **argv)
{
    static const struct option known[] = {{"hosts", required_argument, NULL, 'n'},
                                          {"force", no_argument, NULL, 'f'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    const char *hosts = NULL;
    bool forces = false;
    for (int key; (key = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (key == 'h' || key == '?') {
            fputs(usage, key == 'h' ? stdout : stderr);
            return key == 'h' ? 0 : 2;
        }
        hosts = key == 'n' ? optarg : hosts;
        forces |= key == 'f';
    }
    const int status = run(argc - optind, argv + optind, hosts, forces);
    if (status != MPI_SUCCESS)
        fprintf(stderr, "mpix-cxl-pool: %s\n", mg_message());
    return status == MPI_ERR_ARG ? 2 : status != MPI_SUCCESS || fflush(stdout);
}
