examplesdir = $(docdir)/examples
dist_examples_DATA = examples/deposit.cu examples/jacobi-mpi.cu examples/jacobi.cu \
    examples/portable.h examples/ring-host.c examples/ring.cu examples/stencil27.cu examples/tiles.h \
    examples/cg.cu examples/fft.cu examples/resident.cu examples/jacobi.F90 examples/jacobi.py \
    examples/jacobi-jax.py \
    examples/particles.cu examples/staggered.cu examples/resident-cg.cu examples/poisson.h \
    examples/jacobi-kokkos.cpp examples/jacobi-cabana.cpp examples/CMakeLists.txt
