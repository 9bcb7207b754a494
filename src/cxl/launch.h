/* How a job asks for the pool. */
#ifndef MG_CXL_LAUNCH_H
#define MG_CXL_LAUNCH_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define MG_PROVIDER_NAME "cxlpool"

/* In a list of providers such as FI_PROVIDER, which may be null. One that begins with ^ excludes.
 */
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
