examplesdir = $(docdir)/examples
dist_examples_DATA = examples/ring-host.c examples/ring.cu
