ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/mpix_gpu -I$(srcdir)/mpix_gpu/include
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS)
if WITH_CUDA
AM_CPPFLAGS += -DMG_WITH_CUDA $(CUDA_CPPFLAGS)
endif

SUFFIXES = .cu
.cu.lo:
	$(AM_V_GEN)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile $(NVCC) \
	    -forward-unknown-to-host-compiler -std=c++17 -I$(srcdir)/mpix_gpu $(CUDA_GENCODE) \
	    -fno-exceptions -fno-threadsafe-statics $(WARNING_NVCCFLAGS) $(NVCCFLAGS) -c -o $@ $<

bin_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md autogen.sh docs maint quickstart

include mpix_gpu/Makefile.mk
include src/layer/Makefile.mk
include bench/Makefile.mk
include examples/Makefile.mk
include test/Makefile.mk
