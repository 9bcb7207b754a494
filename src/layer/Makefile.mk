layerincludedir = $(includedir)/mpix-gpu
pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/MPIXGpu

layer_scripts = src/layer/mpicc src/layer/mpicxx src/layer/mpiexec
pkgconfig_DATA = src/layer/mpix-gpu.pc
cmake_DATA = src/layer/MPIXGpuConfig.cmake
CLEANFILES += $(layer_scripts) $(pkgconfig_DATA) $(cmake_DATA)

if GRAFT
noinst_LTLIBRARIES += libmpix_gpu.la
noinst_SCRIPTS = src/layer/mpiexec
AM_CPPFLAGS += -DMG_GRAFT
our_library =
our_name = mpi
their_cflags =
their_libs =
else
lib_LTLIBRARIES = libmpix_gpu.la
libmpix_gpu_la_SOURCES += src/layer/join.c
libmpix_gpu_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/mpix_gpu/exports.map
layerinclude_HEADERS = src/layer/mpi.h
bin_SCRIPTS = $(layer_scripts)
our_library = libmpix_gpu.la
our_name = mpix_gpu
their_cflags = $(MPI_CFLAGS)
their_libs = $(MPI_LIBS)
endif

EXTRA_DIST += src/mpich
EXTRA_DIST += src/layer/compile.in src/layer/mpiexec.in src/layer/mpix-gpu.pc.in \
    src/layer/MPIXGpuConfig.cmake.in

# The files find the installation from where they are, so it can be moved.
fill_in = $(MKDIR_P) src/layer && sed \
    -e "s|@BIN_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(bindir)' '$(includedir)')|" \
    -e "s|@BIN_TO_LIB[@]|$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')|" \
    -e "s|@LIB_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" \
    -e 's|@MPIEXEC[@]|$(MPIEXEC)|' -e 's|@VERSION[@]|$(VERSION)|' \
    -e 's|@MPI_CFLAGS[@]|$(their_cflags)|' -e 's|@MPI_LIBS[@]|$(their_libs)|' \
    -e 's|@LIBRARY[@]|$(our_name)|'

src/layer/mpicc: src/layer/compile.in Makefile
	$(AM_V_GEN)$(fill_in) -e 's|@COMPILER[@]|$(MPICC)|' $(srcdir)/src/layer/compile.in >$@
src/layer/mpicxx: src/layer/compile.in Makefile
	$(AM_V_GEN)$(fill_in) -e 's|@COMPILER[@]|$(MPICXX)|' $(srcdir)/src/layer/compile.in >$@
src/layer/mpiexec: src/layer/mpiexec.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/$@.in >$@ && chmod +x $@
src/layer/mpix-gpu.pc: src/layer/mpix-gpu.pc.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/$@.in >$@
src/layer/MPIXGpuConfig.cmake: src/layer/MPIXGpuConfig.cmake.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/$@.in >$@
