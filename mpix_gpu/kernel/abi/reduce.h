/* The arguments of reductions. */
#pragma once

#include <stdint.h>

enum mg_reduction {
    MG_SUM,
    MG_MIN,
    MG_MAX,
    MG_REPLACE, /* a halo has only the four up to here */
    MG_PROD,
    MG_LAND,
    MG_LOR,
    MG_LXOR,
    MG_BAND,
    MG_BOR,
    MG_BXOR,
    MG_MINLOC,
    MG_MAXLOC,
};

enum mg_number_kind {
    MG_OPAQUE,
    MG_SIGNED,
    MG_UNSIGNED,
    MG_REAL,
    MG_COMPLEX,
    MG_FLOAT16, /* this and the next are the kinds of half precision */
    MG_BFLOAT16,
};

/* What a datatype is made of. A complex number counts as two of half its size. */
typedef struct mg_number {
    uint32_t kind, bytes;
} mg_number;

typedef struct mg_arithmetic {
    uint32_t reduction;
    mg_number number;
    mg_number index; /* the second half of an element, for MG_MINLOC and MG_MAXLOC */
} mg_arithmetic;

enum { MG_MAX_VECTORS = 16 };

enum mg_conversion { MG_NO_CONVERSION, MG_HALF_TO_FLOAT, MG_FLOAT_TO_HALF };

/* Vectors are reduced in order. Each output takes the result, and may be an input. A conversion has
 * one of each, and `bytes` of half precision. */
typedef struct mg_combination {
    const char *in[MG_MAX_VECTORS];
    char *out[MG_MAX_VECTORS];
    uint32_t inputs, outputs;
    uint64_t bytes;
    mg_arithmetic how;
    uint32_t conversion;
} mg_combination;
