/* The datatypes of half precision: the library's two, and those that the MPI has itself. */
#pragma once

#include "core/datatype/contents.h"
#include "kernel/abi/reduce.h"

/* For MG_FLOAT16 or MG_BFLOAT16. The type is made at its first use, while MPI runs. */
MPI_Datatype mg_half_type(enum mg_number_kind kind);
/* Frees those, when MPI ends. */
void mg_half_types_end(void);

/* These give MG_OPAQUE for any other type. The first is for a predefined type of 2 bytes. */
enum mg_number_kind mg_half_kind_of_predefined(MPI_Datatype type);
enum mg_number_kind mg_half_kind_of_derived(const mg_type_contents *contents);
