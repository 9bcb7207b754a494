/* A collective's arguments, kept beyond its call. The program may change its arrays and free its
 * datatypes meanwhile. */
#pragma once

#include "core/coll/call.h"

/* `checked` is a copy of `given` that mg_collective_check has passed. mg_kept_call_destroy must
 * follow, whatever the result. */
int mg_kept_call_create(const mg_collective *given, const mg_collective *checked,
                        mg_collective *kept);
void mg_kept_call_destroy(mg_collective *kept);
