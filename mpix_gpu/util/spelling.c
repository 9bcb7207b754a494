#include "util/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "util/log.h"

enum { NAME_BYTES = 64, LETTERS_PER_TYPO = 4, MAX_TYPOS = 2 };

static size_t least(size_t one, size_t other)
{
    return one < other ? one : other;
}

/* Levenshtein distance, ignoring case. `known` must be shorter than NAME_BYTES. */
static size_t edit_distance(const char *name, const char *known)
{
    const size_t length = strlen(known);
    size_t row[NAME_BYTES];
    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            const size_t replaced =
                diagonal + (tolower((unsigned char)*name) != tolower((unsigned char)known[k - 1]));
            diagonal = row[k];
            row[k] = least(replaced, least(row[k], row[k - 1]) + 1);
        }
    }
    return row[length];
}

void mg_spelling_check(const char *kind, const char *name, const char *prefix,
                       const char *const known[])
{
    const char *nearest = "";
    for (; *known; known++) {
        if (!strcmp(name, *known))
            return;
        if (!*nearest || edit_distance(name, *known) < edit_distance(name, nearest))
            nearest = *known;
    }
    const bool has_prefix = prefix && !strncasecmp(name, prefix, strlen(prefix));
    if (has_prefix ||
        edit_distance(name, nearest) <= least(strlen(nearest) / LETTERS_PER_TYPO, MAX_TYPOS))
        mg_log(MG_LOG_WARN, "the %s %s is not a setting, and is ignored; the nearest is %s", kind,
               name, nearest);
}

void mg_spelling_check_environment(const char *prefix, const char *const known[])
{
    for (char **each = environ; each && *each; each++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*each, "="), *each);
        mg_spelling_check("variable", name, prefix, known);
    }
}
