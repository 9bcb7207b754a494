layerincludedir = $(includedir)/mpix-gpu
pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/MPIXGpu
modulefiledir = $(datadir)/modulefiles/mpix-gpu

layer_scripts = src/layer/mpicc src/layer/mpicxx src/layer/mpiexec
pkgconfig_DATA = src/layer/mpix-gpu.pc
cmake_DATA = src/layer/MPIXGpuConfig.cmake src/layer/MPIXGpuConfigVersion.cmake
modulefile_DATA = src/layer/modulefiles/$(VERSION)
CLEANFILES += $(layer_scripts) $(pkgconfig_DATA) $(cmake_DATA) $(modulefile_DATA)

if GRAFT
noinst_LTLIBRARIES += libmpix_gpu.la
noinst_SCRIPTS = src/layer/mpiexec
graft-parts: libmpix_gpu.la $(noinst_LIBRARIES)
AM_CPPFLAGS += -DMG_GRAFT
our_library =
our_name = mpi
their_cflags =
their_libs =
our_fortran_name = mpifort
our_fortran_suffix = so
their_fcflags =
their_fclibs =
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
our_fortran_name = mpix_gpu_fortran
our_fortran_suffix = a
their_fcflags = $(MPI_FCFLAGS)
their_fclibs = $(MPI_FCLIBS)
endif

if WITH_FORTRAN
layer_scripts += src/layer/mpifort src/layer/mpif90
pkgconfig_DATA += src/layer/mpix-gpu-fortran.pc
has_fortran = TRUE
else
has_fortran = FALSE
endif

EXTRA_DIST += src/layer/compile.in src/layer/mpiexec.in src/layer/mpix-gpu.pc.in \
    src/layer/mpix-gpu-fortran.pc.in src/layer/MPIXGpuConfig.cmake.in \
    src/layer/MPIXGpuConfigVersion.cmake.in src/layer/modulefile.in

# All files but the module file find the installation by a relative path, so it can be moved.
fill_in = $(MKDIR_P) $(@D) && sed \
    -e "s|@BIN_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(bindir)' '$(includedir)')|" \
    -e "s|@BIN_TO_LIB[@]|$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')|" \
    -e "s|@LIB_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" \
    -e "s|@LIB_TO_BIN[@]|$$(realpath -ms --relative-to='$(libdir)' '$(bindir)')|" \
    -e 's|@BINDIR[@]|$(bindir)|' -e 's|@LIBDIR[@]|$(libdir)|' -e 's|@MANDIR[@]|$(mandir)|' \
    -e 's|@MPIEXEC[@]|$(MPIEXEC)|' -e 's|@VERSION[@]|$(VERSION)|' \
    -e 's|@MPI_CFLAGS[@]|$(their_cflags)|' -e 's|@MPI_LIBS[@]|$(their_libs)|' \
    -e 's|@MPI_FCFLAGS[@]|$(their_fcflags)|' -e 's|@MPI_FCLIBS[@]|$(their_fclibs)|' \
    -e 's|@LIBRARY[@]|$(our_name)|' -e 's|@HAS_FORTRAN[@]|$(has_fortran)|' \
    -e 's|@FORTRAN_LIBRARY[@]|$(our_fortran_name)|' \
    -e 's|@FORTRAN_FILE[@]|lib$(our_fortran_name).$(our_fortran_suffix)|'

src/layer/mpicc: src/layer/compile.in Makefile
	$(AM_V_GEN)$(fill_in) -e 's|@COMPILER[@]|$(MPICC)|' -e 's|@NAMES[@]|mpix_gpu|' \
	    $(srcdir)/src/layer/compile.in >$@
src/layer/mpicxx: src/layer/compile.in Makefile
	$(AM_V_GEN)$(fill_in) -e 's|@COMPILER[@]|$(MPICXX)|' -e 's|@NAMES[@]|mpix_gpu|' \
	    $(srcdir)/src/layer/compile.in >$@
src/layer/mpifort src/layer/mpif90: src/layer/compile.in Makefile
	$(AM_V_GEN)$(fill_in) -e 's|@COMPILER[@]|$(MPIFC)|' -e 's|@NAMES[@]|mpix_gpu_fortran mpix_gpu|' \
	    $(srcdir)/src/layer/compile.in >$@
src/layer/mpiexec: src/layer/mpiexec.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/$@.in >$@ && chmod +x $@
src/layer/mpix-gpu.pc src/layer/mpix-gpu-fortran.pc: src/layer/mpix-gpu.pc.in \
    src/layer/mpix-gpu-fortran.pc.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/$@.in >$@
$(cmake_DATA): src/layer/MPIXGpuConfig.cmake.in src/layer/MPIXGpuConfigVersion.cmake.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/$@.in >$@
$(modulefile_DATA): src/layer/modulefile.in Makefile
	$(AM_V_GEN)$(fill_in) $(srcdir)/src/layer/modulefile.in >$@
