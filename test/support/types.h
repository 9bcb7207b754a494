/* Seeded random datatypes, from all of MPI's constructors. */
#ifndef TEST_TYPES_H
#define TEST_TYPES_H

#include "support.h"

/* Committed, not empty, and within a few MiB. Its blocks may overlap. */
MPI_Datatype random_type(uint64_t *seed);

/* Some elements of a type, and the memory that they need. */
typedef struct typed {
    MPI_Datatype type;
    int count;
    size_t bytes;  /* packed */
    size_t room;   /* with guard bytes around them */
    MPI_Aint base; /* where in that room the buffer argument points */
} typed;

typed typed_of(MPI_Datatype type, int count, size_t skew);
/* By MPI_Pack and MPI_Unpack. `room` is host memory. */
void typed_pack(const typed *data, const char *room, char *packed);
void typed_unpack(const typed *data, const char *packed, char *room);
bool typed_overlaps(const typed *data);

/* Sends to this rank, since MPICH 4.0's MPI_Pack drops bytes once there have been many datatypes.
 */
void pack_by_mpi(const char *from, int count, MPI_Datatype type, char *packed, int bytes);

/* A cyclic part of an array of ints, and its places as worked out by hand. */
enum { CYCLIC_ARRAY = 7 * 9, CYCLIC_PLACES = 15 };
MPI_Datatype cyclic_sample(int places[CYCLIC_PLACES]);
/* MPICH 4.0's dataloop engine does not, and then MPI_Pack is no reference for such types. */
bool mpi_packs_cyclic_arrays(void);

#endif
