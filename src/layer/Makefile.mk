layerincludedir = $(includedir)/mpix-gpu
pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/MPIXGpu

layerinclude_HEADERS = src/layer/mpi.h
bin_SCRIPTS = src/layer/mpicc src/layer/mpicxx src/layer/mpiexec
pkgconfig_DATA = src/layer/mpix-gpu.pc
cmake_DATA = src/layer/MPIXGpuConfig.cmake
CLEANFILES += $(bin_SCRIPTS) $(pkgconfig_DATA) $(cmake_DATA)
EXTRA_DIST += src/layer/compile.in src/layer/mpiexec.in src/layer/mpix-gpu.pc.in \
    src/layer/MPIXGpuConfig.cmake.in

# The files find the installation from where they are, so it can be moved.
fill_in = $(MKDIR_P) src/layer && sed \
    -e "s|@BIN_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(bindir)' '$(includedir)')|" \
    -e "s|@BIN_TO_LIB[@]|$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')|" \
    -e "s|@LIB_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" \
    -e 's|@MPIEXEC[@]|$(MPIEXEC)|' -e 's|@VERSION[@]|$(VERSION)|' \
    -e 's|@MPI_CFLAGS[@]|$(MPI_CFLAGS)|' -e 's|@MPI_LIBS[@]|$(MPI_LIBS)|'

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
