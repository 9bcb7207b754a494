/* Follows the XDG base directory specification. */
#include "util/proof.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool mg_proof_path(uint64_t key, char path[PATH_MAX])
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    const bool has_state = state && *state == '/';
    return (has_state || (home && *home == '/')) &&
           snprintf(path, PATH_MAX, "%s%s/mpix-gpu/ordered-%016" PRIx64, has_state ? state : home,
                    has_state ? "" : "/.local/state", key) < PATH_MAX;
}
