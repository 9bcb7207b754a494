noinst_LTLIBRARIES += mpix_gpu/libbasics.la mpix_gpu/libutil.la
libmpix_gpu_la_LIBADD += mpix_gpu/libutil.la

# The parts that need no MPI library.
mpix_gpu_libbasics_la_SOURCES = \
    mpix_gpu/util/drain.h \
    mpix_gpu/util/error.c \
    mpix_gpu/util/error.h \
    mpix_gpu/util/log.c \
    mpix_gpu/util/log.h \
    mpix_gpu/util/map.c \
    mpix_gpu/util/map.h \
    mpix_gpu/util/pause.h \
    mpix_gpu/util/spelling.c \
    mpix_gpu/util/spelling.h

mpix_gpu_libutil_la_LIBADD = mpix_gpu/libbasics.la
mpix_gpu_libutil_la_SOURCES = \
    mpix_gpu/util/bootstrap.c \
    mpix_gpu/util/bootstrap.h \
    mpix_gpu/util/descriptor.c \
    mpix_gpu/util/descriptor.h \
    mpix_gpu/util/handle.c \
    mpix_gpu/util/handle.h \
    mpix_gpu/util/proof.c \
    mpix_gpu/util/proof.h \
    mpix_gpu/util/ranges.c \
    mpix_gpu/util/ranges.h \
    mpix_gpu/util/settings.c \
    mpix_gpu/util/settings.h \
    mpix_gpu/util/tag_table.c \
    mpix_gpu/util/tag_table.h \
    mpix_gpu/util/thread.c \
    mpix_gpu/util/thread.h
