# Links our objects into libmpi, and the Fortran ones into libmpifort. make reads this file after
# MPICH's own Makefile, in MPICH's build directory.
#   mg_project   this project's source
#   mg_build     its build directory, configured with --enable-graft

mg_library = $(mg_build)/libmpix_gpu.la
mg_exports = $(mg_project)/src/mpich/exports.map

# These files see MPICH's internals, and are compiled with its flags.
mg_inside := join insides gpu/one_sided gpu/packing gpu/reductions gpu/rendezvous gpu/single_copy \
    gpu/start gpu/types
mg_inside_objects := $(mg_inside:%=mg/%.lo)

$(mg_inside_objects): mg/%.lo: $(mg_project)/src/mpich/%.c $(mg_library) $(mg_project)/src/mpich/versions.h
	@mkdir -p $(@D)
	$(LTCOMPILE) -Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
	    $(addprefix -I$(mg_project)/,mpix_gpu mpix_gpu/include src) -c -o $@ $<

# The linker sends MPICH's calls of an internal function to our __wrap_NAME.
mg_wrapped := $(sort $(shell sed -n 's/^[a-z]* __wrap_\([A-Za-z_]*\).*/\1/p' $(mg_inside:%=$(mg_project)/src/mpich/%.c)))

# Where our objects replace a public call (stand_in.h), libmpi gets a copy of MPICH's object in which
# the original call is renamed.
mg_stood_in := $(sort $(shell nm --defined-only $(mg_build)/.libs/libmpix_gpu.a | sed -n 's/.* T P\(MPIX\?_\)/\1/p'))
mg_renames := $(foreach name,$(mg_stood_in),--redefine-sym $(name)=mg_stock_alias_$(name) \
    --redefine-sym P$(name)=mg_stock_$(patsubst MPI_%,%,$(patsubst MPIX_%,%,$(name))))
mg_candidates := $(foreach object,$(filter src/binding/c/%,$(lib_libmpi_la_OBJECTS)),$(dir $(object)).libs/$(notdir $(object:.lo=.o)))
mg_bindings := $(sort $(shell nm -A --defined-only $(mg_candidates) | grep -w $(mg_stood_in:%=-e P%) | \
    sed 's,\.libs/\(.*\)\.o:.*,\1.lo,'))
mg_copies := $(mg_bindings:.lo=.mg.lo)
lib_libmpi_la_OBJECTS := $(filter-out $(mg_bindings),$(lib_libmpi_la_OBJECTS))

$(mg_copies): %.mg.lo: %.lo $(mg_library)
	@for object in $(@D)/.libs/$(*F) $(basename $(wildcard $*.o)); do \
	    objcopy $(mg_renames) $$object.o $$object.mg.o || exit; \
	done
	@sed "s/\.o'$$/.mg.o'/" $< >$@

mg_objects = $(mg_inside_objects) $(mg_library) $(mg_copies)
lib/libmpi.la: $(mg_objects) $(mg_exports)
lib_libmpi_la_LIBADD += $(mg_objects) -Wl,--version-script=$(mg_exports) $(mg_wrapped:%=-Wl,--wrap=%)

.PHONY: mg_graft
mg_graft: lib/libmpi.la

mg_fortran = $(wildcard $(mg_build)/libmpix_gpu_fortran.a)
ifneq ($(mg_fortran),)
mg_graft: lib/libmpifort.la
lib/libmpifort.la: $(mg_fortran)
lib_libmpifort_la_LIBADD += -Wl,--whole-archive,$(mg_fortran),--no-whole-archive
endif
