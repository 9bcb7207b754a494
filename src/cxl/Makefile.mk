if WITH_CXL
noinst_LTLIBRARIES += src/cxl/libcxl.la
bin_PROGRAMS += src/cxl/mpix-cxl-pool
providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = src/cxl/libcxlpool-fi.la

src_cxl_libcxl_la_SOURCES = src/cxl/arena.c src/cxl/arena.h src/cxl/layout.h src/cxl/lines.h \
    src/cxl/medium.c src/cxl/medium.h src/cxl/ring.c src/cxl/ring.h src/cxl/seats.c src/cxl/seats.h \
    src/cxl/simulation.c src/cxl/simulation.h src/cxl/survey.c src/cxl/survey.h src/cxl/window.c \
    src/cxl/window.h

# Neither the tool nor the provider calls MPI, so neither keeps the library that mpicc adds.
src_cxl_mpix_cxl_pool_SOURCES = src/cxl/format.c src/cxl/format.h src/cxl/tool.c
src_cxl_mpix_cxl_pool_LDADD = src/cxl/libcxl.la mpix_gpu/libbasics.la
src_cxl_mpix_cxl_pool_LDFLAGS = -Wl,--as-needed

src_cxl_libcxlpool_fi_la_SOURCES = src/cxl/provider/completions.c src/cxl/provider/completions.h \
    src/cxl/provider/domain.c src/cxl/provider/domain.h src/cxl/provider/endpoint.c \
    src/cxl/provider/endpoint.h src/cxl/provider/entry.c src/cxl/provider/matching.c \
    src/cxl/provider/matching.h src/cxl/provider/objects.h src/cxl/provider/peers.c \
    src/cxl/provider/peers.h src/cxl/provider/progress.c src/cxl/provider/progress.h \
    src/cxl/provider/sending.c src/cxl/provider/sending.h src/cxl/provider/table.c \
    src/cxl/provider/table.h src/cxl/provider/verbs.c
src_cxl_libcxlpool_fi_la_LIBADD = src/cxl/libcxl.la mpix_gpu/libbasics.la
src_cxl_libcxlpool_fi_la_LDFLAGS = -module -avoid-version -Wl,--as-needed \
    -export-symbols-regex '^fi_prov_ini$$'

libmpix_gpu_la_SOURCES += src/cxl/launch.c src/cxl/launch.h
if GRAFT
libmpix_gpu_la_SOURCES += src/mpich/rma/access.c src/mpich/rma/access.h src/mpich/rma/calls.c \
    src/mpich/rma/epochs.c src/mpich/rma/windows.c src/mpich/rma/windows.h
libmpix_gpu_la_LIBADD += src/cxl/libcxl.la
endif
endif
