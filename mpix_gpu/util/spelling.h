/* Warns of misspelt settings, and suggests the nearest valid name. */
#pragma once

/* Logs a warning if `name` is not in the null-terminated list `known`, but begins with `prefix` or
 * is within a typo or two of a known name. `prefix` may be null. */
void mg_spelling_check(const char *kind, const char *name, const char *prefix,
                       const char *const known[]);
/* Checks each environment variable in that way. */
void mg_spelling_check_environment(const char *prefix, const char *const known[]);
