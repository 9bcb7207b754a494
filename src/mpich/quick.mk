# Read after MPICH's own Makefile, in its build directory. Most of an unoptimised build goes into
# parsing mpiimpl.h, so GCC gets it precompiled. It ignores such a file where it does not fit.

.PHONY: mg_precompile
mg_precompile: $(BUILT_SOURCES)
	$(COMPILE) -fPIC -DPIC -x c-header $(top_srcdir)/src/include/mpiimpl.h -o src/include/mpiimpl.h.gch
