# Read after MPICH's own Makefile, in its build directory. It links our objects into libmpi.
#   mg_project   this project's source
#   mg_build     its build directory, configured with --enable-graft

mg_objects = mg_join.lo $(mg_build)/libmpix_gpu.la
mg_exports = $(mg_project)/src/mpich/exports.map

mg_join.lo: $(addprefix $(mg_project)/,src/mpich/join.c src/mpich/versions.h mpix_gpu/api/join.h)
	$(LTCOMPILE) -I$(mg_project)/mpix_gpu -c -o $@ $<

lib/libmpi.la: $(mg_objects) $(mg_exports)
lib_libmpi_la_LIBADD += $(mg_objects) -Wl,--version-script=$(mg_exports)
