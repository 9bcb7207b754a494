# Read after MPICH's own Makefile, in its build directory. It links our objects into libmpi,
# and the Fortran ones into libmpifort.
#   mg_project   this project's source
#   mg_build     its build directory, configured with --enable-graft

mg_objects = mg_join.lo $(mg_build)/libmpix_gpu.la
mg_exports = $(mg_project)/src/mpich/exports.map

mg_join.lo: $(addprefix $(mg_project)/,src/mpich/join.c src/mpich/versions.h mpix_gpu/api/join.h)
	$(LTCOMPILE) -I$(mg_project)/mpix_gpu -c -o $@ $<

lib/libmpi.la: $(mg_objects) $(mg_exports)
lib_libmpi_la_LIBADD += $(mg_objects) -Wl,--version-script=$(mg_exports)

.PHONY: mg_graft
mg_graft: lib/libmpi.la

mg_fortran = $(wildcard $(mg_build)/libmpix_gpu_fortran.a)
ifneq ($(mg_fortran),)
mg_graft: lib/libmpifort.la
lib/libmpifort.la: $(mg_fortran)
lib_libmpifort_la_LIBADD += -Wl,--whole-archive,$(mg_fortran),--no-whole-archive
endif
