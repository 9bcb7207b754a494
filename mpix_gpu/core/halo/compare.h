/* Compares what the ranks say of a halo, so that its errors are found when it is made. */
#pragma once

#include "core/halo/spec.h"

/* Collective. For the arguments that must be equal on all ranks. */
int mg_halo_compare_basics(mg_bootstrap *bootstrap, const mg_halo_spec *spec, mg_cell cell);
/* Collective. Each rank's error names a neighbour that sees their exchange otherwise. */
int mg_halo_compare_patterns(mg_bootstrap *bootstrap, enum mg_halo_kind kind,
                             const mg_halo_pattern *pattern);
