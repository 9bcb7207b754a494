/* Finds the setting that a misspelt name was meant to be. */
#ifndef MG_UTIL_SPELLING_H
#define MG_UTIL_SPELLING_H

/* `known` ends with null. Logs a warning, with the nearest known name, if `name` is not known but
 * begins with `prefix` or is a slip away from one. `prefix` may be null. */
void mg_spelling_check(const char *kind, const char *name, const char *prefix,
                       const char *const known[]);
/* The same for each variable of the environment. */
void mg_spelling_check_environment(const char *prefix, const char *const known[]);

#endif
