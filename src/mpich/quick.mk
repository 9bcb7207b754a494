# Precompiles mpiimpl.h, since most of an unoptimised MPICH build goes into parsing it. make reads
# this file after MPICH's own Makefile, in MPICH's build directory. GCC ignores a precompiled header
# whose flags do not fit, and needs the header beside it if that is included again.

.PHONY: mg_precompile
mg_precompile: $(BUILT_SOURCES)
	ln -sf $(abs_top_srcdir)/src/include/mpiimpl.h src/include
	$(COMPILE) -fPIC -DPIC -x c-header src/include/mpiimpl.h -o src/include/mpiimpl.h.gch
