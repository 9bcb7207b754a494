EXTRA_DIST += test/run test/programs.sh test/install.sh test/examples.sh test/tap.sh

if WITH_CMOCKA
check_PROGRAMS += test/suite test/units test/shapes test/dead-peer

test_suite_SOURCES = test/grid.c test/grid.h test/program.c test/program.h test/stop.c test/stop.h \
    test/suite.c test/support.c test/support.h test/types.c test/types.h \
    test/cases/datatypes.c test/cases/direct.c test/cases/errors.c test/cases/faults.c \
    test/cases/graphs.c test/cases/grids.c test/cases/halo-errors.c test/cases/matching.c \
    test/cases/memory.c test/cases/meshes.c test/cases/pairing.c test/cases/persistent.c \
    test/cases/queues.c test/cases/random.c test/cases/scale.c test/cases/stopped.c
test_suite_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/bench -I$(srcdir)/test
test_suite_LDADD = bench/librig.la -lcmocka
test_suite_LDFLAGS = -no-install

test_units_SOURCES = test/units.c
test_units_LDADD = mpix_gpu/libutil.la -lcmocka
test_units_LDFLAGS = -no-install

test_shapes_SOURCES = test/shapes.c
test_shapes_LDADD = mpix_gpu/libtypes.la mpix_gpu/libutil.la -lcmocka
test_shapes_LDFLAGS = -no-install

test_dead_peer_SOURCES = test/dead-peer.c
test_dead_peer_CPPFLAGS = $(test_suite_CPPFLAGS)
test_dead_peer_LDADD = bench/librig.la
test_dead_peer_LDFLAGS = -no-install

test-programs: all $(check_PROGRAMS)
else
test-programs:
	@echo "The tests need cmocka (apt-get install libcmocka-dev); then run configure again." >&2; exit 1
endif

.PHONY: test-programs
check-local: test-programs
	$(srcdir)/test/run $(TEST_SETS)

clean-local:
	rm -rf test-logs
