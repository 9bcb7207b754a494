# Read after MPICH's own Makefile, in its build directory. Most of an unoptimised build goes into
# parsing mpiimpl.h, so GCC gets it precompiled. It ignores such a file where it does not fit, and
# wants the header beside it when that is included again.

.PHONY: mg_precompile
mg_precompile: $(BUILT_SOURCES)
	ln -sf $(abs_top_srcdir)/src/include/mpiimpl.h src/include
	$(COMPILE) -fPIC -DPIC -x c-header src/include/mpiimpl.h -o src/include/mpiimpl.h.gch
