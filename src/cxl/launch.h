/* Tells whether a job has asked for the pool's provider. */
#ifndef MG_CXL_LAUNCH_H
#define MG_CXL_LAUNCH_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define MG_PROVIDER_NAME "cxlpool"

/* True if a list such as FI_PROVIDER names it. The list may be null, and a leading ^ excludes. */
static inline bool mg_cxl_is_named(const char *list)
{
    if (!list || *list == '^')
        return false;
    for (size_t length; *list; list += length + (list[length] != 0))
        if ((length = strcspn(list, ",")) == strlen(MG_PROVIDER_NAME) &&
            !strncasecmp(list, MG_PROVIDER_NAME, length))
            return true;
    return false;
}

#endif
