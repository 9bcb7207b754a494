EXTRA_DIST += bindings/fortran/generate.py bindings/fortran/mpix_gpu.f90 bindings/fortran/constants.F90

if WITH_FORTRAN
fortran_dir = bindings/fortran
fortran_objects = $(fortran_dir)/module.o $(fortran_dir)/mpi_f08.o $(fortran_dir)/mpi.o
# It is a static library, so that the program's own link chooses the Fortran runtime. The patched
# MPICH links it into its libmpifort.
if GRAFT
noinst_LIBRARIES = libmpix_gpu_fortran.a
else
lib_LIBRARIES = libmpix_gpu_fortran.a
endif
libmpix_gpu_fortran_a_SOURCES = bindings/fortran/arguments.c bindings/fortran/arguments.h \
    bindings/fortran/sections.c bindings/fortran/sections.h
nodist_libmpix_gpu_fortran_a_SOURCES = bindings/fortran/calls.c
libmpix_gpu_fortran_a_CFLAGS = $(AM_CFLAGS) -fPIC -I$(srcdir)/$(fortran_dir)
libmpix_gpu_fortran_a_LIBADD = $(fortran_objects)
nodist_include_HEADERS += bindings/fortran/mpix_gpu.mod
CLEANFILES += $(fortran_objects) $(fortran_dir)/calls.c $(fortran_dir)/interfaces.inc \
    $(fortran_dir)/mpix_gpu.mod

fortran_generate = $(MKDIR_P) $(fortran_dir) && \
    $(PYTHON) -B $(srcdir)/$(fortran_dir)/generate.py $(srcdir)/mpix_gpu/include/mpix_gpu.h
# Compilers have no common option for where a module file goes, so we change folder.
fortran_compile = $(MKDIR_P) $(fortran_dir) && cd $(fortran_dir) && $(MPIFC) $(FCFLAGS) -fPIC -I. -c

bindings/fortran/calls.c: bindings/fortran/generate.py mpix_gpu/include/mpix_gpu.h
	$(AM_V_GEN)$(fortran_generate) calls >$@.new && mv $@.new $@
bindings/fortran/interfaces.inc: bindings/fortran/generate.py mpix_gpu/include/mpix_gpu.h
	$(AM_V_GEN)$(fortran_generate) module >$@.new && mv $@.new $@
bindings/fortran/module.o: bindings/fortran/mpix_gpu.f90 bindings/fortran/interfaces.inc
	$(AM_V_GEN)$(fortran_compile) $(abs_srcdir)/$(fortran_dir)/mpix_gpu.f90 -o module.o
bindings/fortran/mpix_gpu.mod: bindings/fortran/module.o
	@touch $@
bindings/fortran/mpi_f08.o: bindings/fortran/constants.F90
	$(AM_V_GEN)$(fortran_compile) -DMPI_MODULE=mpi_f08 -DTELL=mg_fortran_tell_mpi_f08 \
	    $(abs_srcdir)/$(fortran_dir)/constants.F90 -o mpi_f08.o
bindings/fortran/mpi.o: bindings/fortran/constants.F90
	$(AM_V_GEN)$(fortran_compile) -DMPI_MODULE=mpi -DTELL=mg_fortran_tell_mpi \
	    $(abs_srcdir)/$(fortran_dir)/constants.F90 -o mpi.o
endif

include_HEADERS += bindings/kokkos/mpix_gpu_kokkos.hpp
EXTRA_DIST += bindings/kokkos/test.cpp bindings/fortran/test.F90 bindings/fortran/test-collectives.inc

include_HEADERS += bindings/cabana/mpix_gpu_cabana.hpp
cabanadir = $(includedir)/mpix_gpu_cabana
cabana_HEADERS = bindings/cabana/mpix_gpu_cabana/grid.hpp bindings/cabana/mpix_gpu_cabana/particles.hpp \
    bindings/cabana/mpix_gpu_cabana/queue.hpp
EXTRA_DIST += bindings/cabana/test.cpp

# pip builds the Python package, and Spack reads its recipe where it is.
EXTRA_DIST += pyproject.toml bindings/python/backend bindings/python/pyproject.toml bindings/python/setup.py \
    bindings/python/src/mpix_gpu bindings/python/test bindings/spack
dist-hook:
	find $(distdir) -name __pycache__ -prune -exec chmod -R u+w {} + -exec rm -r {} +
