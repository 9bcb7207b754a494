# Links our objects into libmpi, and the Fortran ones into libmpifort. make reads this file after
# MPICH's own Makefile, in MPICH's build directory.
#   mg_project   this project's source
#   mg_build     its build directory, configured with --enable-graft

mg_objects = mg_join.lo $(mg_build)/libmpix_gpu.la
mg_exports = $(mg_project)/src/mpich/exports.map

mg_join.lo: $(addprefix $(mg_project)/,src/mpich/join.c src/mpich/versions.h mpix_gpu/api/join.h)
	$(LTCOMPILE) -I$(mg_project)/mpix_gpu -c -o $@ $<

# Where our objects replace a public call and use mg_stock_NAME, libmpi gets a copy of MPICH's
# object in which the original call is renamed to that.
mg_stood_in := $(sort $(shell nm -u $(mg_build)/.libs/libmpix_gpu.a | sed -n 's/.* mg_stock_//p'))
ifneq ($(mg_stood_in),)
mg_bindings := $(filter src/binding/c/rma/% src/binding/c/%-barrier.lo %c_binding.lo,$(lib_libmpi_la_OBJECTS))
mg_copies := $(mg_bindings:.lo=.mg.lo)
lib_libmpi_la_OBJECTS := $(filter-out $(mg_bindings),$(lib_libmpi_la_OBJECTS))
mg_objects += mg_insides.lo $(mg_copies)

$(mg_copies): %.mg.lo: %.lo $(mg_build)/libmpix_gpu.la
	@for object in $(@D)/.libs/$(*F) $(basename $(wildcard $*.o)); do \
	    objcopy $(foreach name,$(mg_stood_in),--redefine-sym PMPI_$(name)=mg_stock_$(name) \
	        --redefine-sym MPI_$(name)=mg_stock_alias_$(name)) $$object.o $$object.mg.o || exit; \
	done
	@sed "s/\.o'$$/.mg.o'/" $< >$@

mg_insides.lo: $(addprefix $(mg_project)/src/mpich/,insides.c insides.h versions.h)
	$(LTCOMPILE) -I$(mg_project)/mpix_gpu -c -o $@ $<
endif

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
