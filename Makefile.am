ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -Iinclude -I$(srcdir)/mpix_gpu -I$(srcdir)/mpix_gpu/include -I$(srcdir)/src \
    $(FABRIC_CPPFLAGS)
AM_CFLAGS = -std=c11 -pthread -fno-semantic-interposition $(WARNING_CFLAGS)
if WITH_CUDA
AM_CPPFLAGS += -DMG_WITH_GPU -DMG_WITH_CUDA -DMG_GPU_ARCHS='"$(CUDA_ARCHS)"' $(CUDA_CPPFLAGS)
gpu_libs = $(CUDA_LIBS)
gpu_compile = $(NVCC) -forward-unknown-to-host-compiler $(CUDA_GENCODE) $(WARNING_NVCCFLAGS) \
    $(NVCCFLAGS)
endif
if WITH_HIP
AM_CPPFLAGS += -DMG_WITH_GPU -DMG_WITH_HIP -DMG_GPU_ARCHS='"$(HIP_ARCHS)"' $(HIP_CPPFLAGS)
gpu_libs = $(HIP_LIBS)
gpu_compile = $(HIPCC) -x hip $(HIP_TARGETS) $(WARNING_HIPCCFLAGS) $(HIPCCFLAGS)
endif

SUFFIXES = .cu
.cu.lo:
	$(AM_V_GEN)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile $(gpu_compile) -std=c++17 \
	    -Iinclude -I$(srcdir) -I$(srcdir)/mpix_gpu -I$(srcdir)/mpix_gpu/include \
	    -fno-exceptions -fno-threadsafe-statics -c -o $@ $<

bin_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md autogen.sh docs maint quickstart ruff.toml \
    fortitude.toml

include mpix_gpu/Makefile.mk
include src/layer/Makefile.mk
include src/mpich/Makefile.mk
include src/cxl/Makefile.mk
include bindings/Makefile.mk
include harness/Makefile.mk
include bench/Makefile.mk
include examples/Makefile.mk
include test/Makefile.mk
