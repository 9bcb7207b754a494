EXTRA_DIST += test/run test/two-nodes test/pool-hosts test/programs/finalize.c \
    test/model/direct.pml test/model/pair.pml test/model/progress.pml \
    test/scripts/bindings.sh test/scripts/counts.sh \
    test/scripts/runner.sh test/scripts/examples.sh test/scripts/install.sh test/scripts/links.sh \
    test/scripts/models.sh \
    test/scripts/multinode.sh test/scripts/parallel.sh test/scripts/patched.sh test/scripts/pool.sh \
    test/scripts/python.sh test/scripts/rank-failures.sh test/scripts/release.sh test/scripts/tap.sh \
    test/scripts/tools.sh

if WITH_CMOCKA
# cmocka 2 deprecates assert_in_range for macros that cmocka 1 lacks.
AM_CPPFLAGS += -DCMOCKA_DISABLE_DEPRECATION_WARNINGS
check_PROGRAMS += test/suite test/units test/shapes test/diagnoses test/dead-peer \
    test/random-kill test/unfreed-queue test/request-cost test/unreported-error
check_LTLIBRARIES += test/profiler.la

test_suite_SOURCES = test/suite.c test/support/collective-buffers.c \
    test/support/collective-buffers.h test/support/footprint.c test/support/footprint.h \
    test/support/grid.c test/support/grid.h test/support/log.c test/support/log.h \
    test/support/random-program.c test/support/random-program.h test/support/stop.c \
    test/support/stop.h test/support/support.c test/support/support.h test/support/types.c \
    test/support/types.h test/support/cuda-driver.h test/support/forms.c test/support/forms.h \
    test/support/topologies.c test/support/topologies.h
test_suite_SOURCES += test/cases/batches.c test/cases/gets.c test/cases/paths.c \
    test/cases/progress.c \
    test/cases/allocations.c test/cases/binding-calls.c test/cases/check-mode.c \
    test/cases/coll-errors.c test/cases/coll-ipc-cache.c test/cases/coll-movement.c \
    test/cases/coll-neighbours.c test/cases/coll-nonblocking.c test/cases/coll-counted.c \
    test/cases/halo-joins.c test/cases/halo-pieces.c test/cases/halves.c \
    test/cases/coll-progress.c test/cases/coll-reductions.c test/cases/copy-engines.c \
    test/cases/cpu-free.c test/cases/datatypes.c test/cases/device-calls.c test/cases/direct.c \
    test/cases/errors.c test/cases/gpu-runtime.c test/cases/graphs.c test/cases/grids.c \
    test/cases/halo-errors.c test/cases/leaks.c test/cases/limits.c test/cases/matching.c \
    test/cases/memory.c test/cases/meshes.c test/cases/multinode.c test/cases/network.c \
    test/cases/pairing.c test/cases/pending-waits.c test/cases/persistent.c test/cases/process.c \
    test/cases/queues.c test/cases/random.c test/cases/request-import.c test/cases/scale.c \
    test/cases/soak.c test/cases/stalls.c test/cases/stats.c test/cases/streams.c \
    test/cases/timeouts.c test/cases/kernels.c test/cases/further-queues.c \
    test/cases/net-plans.c test/cases/zero-copy.c test/support/checked.c test/support/checked.h
if GRAFT
test_suite_SOURCES += test/cases/plain-collectives.c test/cases/plain-messages.c \
    test/cases/plain-windows.c test/cases/stream-comms.c test/support/device-memory.c \
    test/support/device-memory.h
check_LTLIBRARIES += test/yield.la
test_yield_la_SOURCES = test/yield.c
test_yield_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,--as-needed
endif
test/cases/suite-device-calls.$(OBJEXT): include/mpix_gpu_device.h
test_suite_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/test -I$(srcdir)/test/support
test_suite_LDADD = $(test_kernels) harness/libharness.la -lcmocka -ldl -lm
test_suite_LDFLAGS = -no-install
if WITH_GPU
test_kernels = test/libkernels.la
check_LTLIBRARIES += test/libkernels.la
test_libkernels_la_SOURCES = test/support/gate-kernel.cu
if WITH_CUDA
test_libkernels_la_SOURCES += test/support/late-kernel.cu
test_suite_SOURCES += test/support/cuda-driver.c
endif
endif
test/support/gate-kernel.lo: harness/vendor.h $(kernel_headers)

test_units_SOURCES = test/units.c
test_units_LDADD = mpix_gpu/libutil.la -lcmocka
test_units_LDFLAGS = -no-install

check_PROGRAMS += test/links
check_LTLIBRARIES += test/nvml/libnvidia-ml.la
test_nvml_libnvidia_ml_la_SOURCES = test/nvml/nvml.c test/nvml/nvml.h
test_nvml_libnvidia_ml_la_LDFLAGS = -rpath /nowhere -version-number 1
test_links_SOURCES = test/links.c mpix_gpu/backend/link.c
test_links_CPPFLAGS = $(AM_CPPFLAGS)
test_links_LDADD = test/nvml/libnvidia-ml.la -lcmocka -ldl
test_links_LDFLAGS = -no-install

test_shapes_SOURCES = test/shapes.c
test_shapes_LDADD = mpix_gpu/libtypes.la mpix_gpu/libutil.la -lcmocka
test_shapes_LDFLAGS = -no-install

test_diagnoses_SOURCES = test/diagnoses.c mpix_gpu/core/diag/diagnosis.c \
    mpix_gpu/core/diag/wait_record.c
test_diagnoses_CPPFLAGS = $(AM_CPPFLAGS)
test_diagnoses_LDADD = -lcmocka
test_diagnoses_LDFLAGS = -no-install

test_dead_peer_SOURCES = test/programs/dead-peer.c
test_dead_peer_LDADD = harness/libharness.la
test_dead_peer_LDFLAGS = -no-install

test_unreported_error_SOURCES = test/programs/unreported-error.c
test_unreported_error_LDADD = harness/libharness.la
test_unreported_error_LDFLAGS = -no-install

test_random_kill_SOURCES = test/programs/random-kill.c
test_random_kill_LDADD = harness/libharness.la
test_random_kill_LDFLAGS = -no-install

test_unfreed_queue_SOURCES = test/programs/unfreed-queue.c
test_unfreed_queue_LDADD = $(our_library)
test_unfreed_queue_LDFLAGS = -no-install

test_request_cost_SOURCES = test/programs/request-cost.c bench/table.c
test_request_cost_CPPFLAGS = $(test_suite_CPPFLAGS) -I$(srcdir)/bench
test_request_cost_LDADD = harness/libharness.la
test_request_cost_LDFLAGS = -no-install

# The paths only make libtool build shared libraries; they are never installed.
test_profiler_la_SOURCES = test/support/profiler.c
test_profiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_profiler_la_LIBADD = -ldl

if WITH_LIBFABRIC
check_LTLIBRARIES += test/checker/checker.la
test_checker_checker_la_SOURCES = test/checker/checker.c test/checker/checker.h \
    test/checker/counters.c test/checker/endpoints.c test/checker/gpu.c \
    test/checker/objects.h test/checker/wire.c test/checker/work.c mpix_gpu/transport/ofi/nic/sockets.c
test_checker_checker_la_CPPFLAGS = $(AM_CPPFLAGS)
test_checker_checker_la_LDFLAGS = -module -avoid-version -rpath /nowhere \
    -export-symbols-regex '^(fi_|checker$$)'
test_checker_checker_la_LIBADD = -ldl

check_PROGRAMS += test/cxi-rules test/locality test/piggyback test/entry-cost
test_cxi_rules_SOURCES = test/cxi-rules.c
test_cxi_rules_CPPFLAGS = $(test_suite_CPPFLAGS)
test_cxi_rules_LDADD = mpix_gpu/libnic.la mpix_gpu/libutil.la -lcmocka
test_cxi_rules_LDFLAGS = -no-install

test_locality_SOURCES = test/locality.c
test_locality_LDADD = $(test_cxi_rules_LDADD)
test_locality_LDFLAGS = -no-install

test_piggyback_SOURCES = test/piggyback.c mpix_gpu/transport/ofi/work_request.c mpix_gpu/transport/ofi/piggyback.c
test_piggyback_CPPFLAGS = $(test_suite_CPPFLAGS)
test_piggyback_LDADD = -lcmocka
test_piggyback_LDFLAGS = -no-install

test_entry_cost_SOURCES = test/programs/entry-cost.c bench/table.c
test_entry_cost_CPPFLAGS = $(test_suite_CPPFLAGS) -I$(srcdir)/bench
test_entry_cost_LDADD = harness/libharness.la -ldl
test_entry_cost_LDFLAGS = -no-install
endif

if WITH_CXL
check_PROGRAMS += test/cxl/units test/cxl/windows
test_cxl_units_SOURCES = test/cxl/arena.c test/cxl/flushes.c test/cxl/provider.c test/cxl/support.c \
    test/cxl/support.h src/cxl/format.c
test_cxl_units_LDADD = src/cxl/libcxl.la $(test_cxi_rules_LDADD)
test_cxl_units_LDFLAGS = -no-install

test_cxl_windows_SOURCES = test/cxl/windows.c
test_cxl_windows_LDFLAGS = -no-install
endif

test-programs: all $(check_PROGRAMS) $(check_LTLIBRARIES)
else
test-programs:
	@echo "The tests need cmocka (apt-get install libcmocka-dev); then run configure again." >&2; exit 1
endif

.PHONY: test-programs
check-local: test-programs
	$(srcdir)/test/run $(TEST_SETS)

clean-local:
	rm -rf test-logs
