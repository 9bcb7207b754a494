noinst_LTLIBRARIES += mpix_gpu/libtypes.la
libmpix_gpu_la_LIBADD += mpix_gpu/libtypes.la
mpix_gpu_libtypes_la_SOURCES = \
    mpix_gpu/core/datatype/arithmetic.c \
    mpix_gpu/core/datatype/arithmetic.h \
    mpix_gpu/core/datatype/contents.c \
    mpix_gpu/core/datatype/contents.h \
    mpix_gpu/core/datatype/datatype.c \
    mpix_gpu/core/datatype/datatype.h \
    mpix_gpu/core/datatype/decode.c \
    mpix_gpu/core/datatype/decode.h \
    mpix_gpu/core/datatype/half.c \
    mpix_gpu/core/datatype/half.h \
    mpix_gpu/core/datatype/layout_builder.c \
    mpix_gpu/core/datatype/layout_builder.h \
    mpix_gpu/core/datatype/layout_table.c \
    mpix_gpu/core/datatype/layout_table.h \
    mpix_gpu/core/datatype/locate.c \
    mpix_gpu/core/datatype/locate.h \
    mpix_gpu/core/datatype/number.c \
    mpix_gpu/core/datatype/number.h \
    mpix_gpu/core/datatype/rows.c \
    mpix_gpu/core/datatype/rows.h
