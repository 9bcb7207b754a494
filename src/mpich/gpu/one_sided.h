/* What MPICH's one-sided calls lack for device memory. Most of them use its active messages and its
 * datatype engine, and need nothing more. */
#pragma once

void mg_one_sided_start(void);
