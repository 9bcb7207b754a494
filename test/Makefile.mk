EXTRA_DIST += test/run test/programs.sh test/install.sh test/examples.sh test/tap.sh test/lanes.sh \
    test/network.sh test/two-nodes test/patched.sh test/endings.c test/deaths.sh \
    test/models.sh test/model/pair.pml test/model/ring.pml test/yield.c \
    test/bindings.sh test/python.sh test/release.sh test/pool.sh test/pool-hosts

if WITH_CMOCKA
check_PROGRAMS += test/suite test/units test/shapes test/diagnoses test/dead-peer test/kills \
    test/leftovers test/request-cost test/unheard
check_LTLIBRARIES += test/profiler.la

test_suite_SOURCES = test/grid.c test/grid.h test/log.c test/log.h \
    test/footprint.c test/footprint.h test/program.c test/program.h test/stop.c test/stop.h \
    test/suite.c test/support.c test/support.h test/types.c test/types.h \
    test/cases/datatypes.c test/cases/direct.c test/cases/errors.c test/cases/faults.c \
    test/cases/graphs.c test/cases/grids.c test/cases/halo-errors.c test/cases/matching.c \
    test/cases/memory.c test/cases/meshes.c test/cases/pairing.c test/cases/persistent.c \
    test/cases/queues.c test/cases/random.c test/cases/scale.c test/cases/stopped.c \
    test/cases/imports.c test/cases/network.c test/cases/scenes.c test/cases/stalls.c \
    test/cases/checks.c test/cases/stats.c test/cases/limits.c test/cases/field.c \
    test/cases/hazards.c test/cases/soak.c test/twins.c test/twins.h \
    test/cases/movements.c test/cases/reductions.c test/cases/meetings.c test/cases/kernels.c \
    test/cases/engines.c test/cases/bindings.c test/cases/process.c \
    test/cases/streams.c test/cases/leaks.c
test_suite_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/bench -I$(srcdir)/test
test_suite_LDADD = bench/librig.la -lcmocka -ldl -lm
test_suite_LDFLAGS = -no-install
if WITH_CUDA
check_LTLIBRARIES += test/liblate.la
test_liblate_la_SOURCES = test/late-kernel.cu
test_suite_LDADD += test/liblate.la
endif

test_units_SOURCES = test/units.c
test_units_LDADD = mpix_gpu/libutil.la -lcmocka
test_units_LDFLAGS = -no-install

test_shapes_SOURCES = test/shapes.c
test_shapes_LDADD = mpix_gpu/libtypes.la mpix_gpu/libutil.la -lcmocka
test_shapes_LDFLAGS = -no-install

test_diagnoses_SOURCES = test/diagnoses.c mpix_gpu/core/diag/diagnosis.c \
    mpix_gpu/core/diag/wait_record.c
test_diagnoses_CPPFLAGS = $(AM_CPPFLAGS)
test_diagnoses_LDADD = -lcmocka
test_diagnoses_LDFLAGS = -no-install

test_dead_peer_SOURCES = test/dead-peer.c
test_dead_peer_CPPFLAGS = $(test_suite_CPPFLAGS)
test_dead_peer_LDADD = bench/librig.la
test_dead_peer_LDFLAGS = -no-install

test_unheard_SOURCES = test/unheard.c
test_unheard_CPPFLAGS = $(test_suite_CPPFLAGS)
test_unheard_LDADD = bench/librig.la
test_unheard_LDFLAGS = -no-install

test_kills_SOURCES = test/kills.c
test_kills_CPPFLAGS = $(test_suite_CPPFLAGS)
test_kills_LDADD = bench/librig.la
test_kills_LDFLAGS = -no-install

test_leftovers_SOURCES = test/leftovers.c
test_leftovers_LDADD = $(our_library)
test_leftovers_LDFLAGS = -no-install

test_request_cost_SOURCES = test/request-cost.c bench/table.c
test_request_cost_CPPFLAGS = $(test_suite_CPPFLAGS)
test_request_cost_LDADD = bench/librig.la
test_request_cost_LDFLAGS = -no-install

# The paths only make libtool build shared libraries; they are never installed.
test_profiler_la_SOURCES = test/profiler.c
test_profiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_profiler_la_LIBADD = -ldl

if WITH_LIBFABRIC
check_LTLIBRARIES += test/checker/checker.la
test_checker_checker_la_SOURCES = test/checker/checker.c test/checker/checker.h \
    test/checker/counters.c test/checker/endpoints.c test/checker/gpu.c \
    test/checker/objects.h test/checker/work.c
test_checker_checker_la_LDFLAGS = -module -avoid-version -rpath /nowhere \
    -export-symbols-regex '^(fi_|checker$$)'
test_checker_checker_la_LIBADD = -ldl

check_PROGRAMS += test/rules test/locality test/riders test/entry-cost
test_rules_SOURCES = test/rules.c
test_rules_CPPFLAGS = $(test_suite_CPPFLAGS)
test_rules_LDADD = mpix_gpu/libnic.la mpix_gpu/libutil.la -lcmocka
test_rules_LDFLAGS = -no-install

test_locality_SOURCES = test/locality.c
test_locality_LDADD = $(test_rules_LDADD)
test_locality_LDFLAGS = -no-install

test_riders_SOURCES = test/riders.c mpix_gpu/transport/ofi/work_request.c mpix_gpu/transport/ofi/piggyback.c
test_riders_CPPFLAGS = $(test_suite_CPPFLAGS)
test_riders_LDADD = -lcmocka
test_riders_LDFLAGS = -no-install

test_entry_cost_SOURCES = test/entry-cost.c bench/table.c
test_entry_cost_CPPFLAGS = $(test_suite_CPPFLAGS)
test_entry_cost_LDADD = bench/librig.la -ldl
test_entry_cost_LDFLAGS = -no-install
endif

if WITH_CXL
check_PROGRAMS += test/cxl/units test/cxl/windows
test_cxl_units_SOURCES = test/cxl/arena.c test/cxl/flushes.c test/cxl/provider.c test/cxl/support.c \
    test/cxl/support.h src/cxl/format.c
test_cxl_units_LDADD = src/cxl/libcxl.la $(test_rules_LDADD)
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
