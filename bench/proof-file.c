/* Writes and removes the file that util/proof.h names. The library only looks whether it exists. */
#include "proof-file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/proof.h"

static bool write_proof(char path[PATH_MAX], uint64_t rounds)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    fprintf(file,
            "mpix-gpu-info --selftest saw writes land in order for %" PRIu64 " rounds.\n"
            "Delete this file to go back to the safe protocol.\n",
            rounds);
    return fclose(file) == 0;
}

void proof_file_update(uint64_t key, bool is_proved, uint64_t rounds, char *said, size_t room)
{
    char path[PATH_MAX];
    errno = ENOENT;
    const bool has_path = mg_proof_path(key, path);
    if (is_proved && has_path && write_proof(path, rounds))
        snprintf(said, room, "later jobs rely on that, because of %s", path);
    else if (is_proved)
        snprintf(said, room, "the proof cannot be stored (%s): set MPIX_GPU_ORDERED=on",
                 strerror(errno));
    else if (has_path && unlink(path) && errno != ENOENT)
        snprintf(said, room, "it does not: delete %s", path);
    else
        snprintf(said, room, "it does not, so signals go on waiting for their data's delivery");
}
