include_HEADERS = mpix_gpu/include/mpix_gpu.h
nodist_include_HEADERS = include/mpix_gpu_device.h
CLEANFILES += $(nodist_include_HEADERS)
noinst_LTLIBRARIES += mpix_gpu/libbasics.la mpix_gpu/libtypes.la mpix_gpu/libutil.la
EXTRA_DIST += mpix_gpu/exports.map mpix_gpu/include/mpix_gpu_device.h

libmpix_gpu_la_LIBADD = mpix_gpu/libtypes.la mpix_gpu/libutil.la $(gpu_libs) -ldl

# What needs no MPI library.
mpix_gpu_libbasics_la_SOURCES = \
    mpix_gpu/util/drain.h \
    mpix_gpu/util/error.c \
    mpix_gpu/util/error.h \
    mpix_gpu/util/log.c \
    mpix_gpu/util/log.h \
    mpix_gpu/util/map.c \
    mpix_gpu/util/map.h \
    mpix_gpu/util/pause.h \
    mpix_gpu/util/spelling.c \
    mpix_gpu/util/spelling.h

mpix_gpu_libutil_la_LIBADD = mpix_gpu/libbasics.la
mpix_gpu_libutil_la_SOURCES = \
    mpix_gpu/util/handle.c \
    mpix_gpu/util/handle.h \
    mpix_gpu/util/ranges.c \
    mpix_gpu/util/ranges.h \
    mpix_gpu/util/roster.c \
    mpix_gpu/util/roster.h \
    mpix_gpu/util/settings.c \
    mpix_gpu/util/settings.h \
    mpix_gpu/util/thread.c \
    mpix_gpu/util/thread.h \
    mpix_gpu/util/together.c \
    mpix_gpu/util/together.h

mpix_gpu_libtypes_la_SOURCES = \
    mpix_gpu/core/types/arithmetic.c \
    mpix_gpu/core/types/arithmetic.h \
    mpix_gpu/core/types/datatype.c \
    mpix_gpu/core/types/datatype.h \
    mpix_gpu/core/types/decode.c \
    mpix_gpu/core/types/decode.h \
    mpix_gpu/core/types/form.c \
    mpix_gpu/core/types/form.h \
    mpix_gpu/core/types/layout.c \
    mpix_gpu/core/types/layout.h \
    mpix_gpu/core/types/number.c \
    mpix_gpu/core/types/number.h \
    mpix_gpu/core/types/reach.c \
    mpix_gpu/core/types/reach.h \
    mpix_gpu/core/types/recipe.c \
    mpix_gpu/core/types/recipe.h

protocol_headers = \
    mpix_gpu/device/protocol/arithmetic.h \
    mpix_gpu/device/protocol/bulk.h \
    mpix_gpu/device/protocol/combine.h \
    mpix_gpu/device/protocol/crew.h \
    mpix_gpu/device/protocol/express.h \
    mpix_gpu/device/protocol/far.h \
    mpix_gpu/device/protocol/gated.h \
    mpix_gpu/device/protocol/geometry.h \
    mpix_gpu/device/protocol/handoff.h \
    mpix_gpu/device/protocol/huddle.h \
    mpix_gpu/device/protocol/index.h \
    mpix_gpu/device/protocol/invitation.h \
    mpix_gpu/device/protocol/layout.h \
    mpix_gpu/device/protocol/loan.h \
    mpix_gpu/device/protocol/matching.h \
    mpix_gpu/device/protocol/merge.h \
    mpix_gpu/device/protocol/oneshot.h \
    mpix_gpu/device/protocol/packet.h \
    mpix_gpu/device/protocol/pair.h \
    mpix_gpu/device/protocol/pipe.h \
    mpix_gpu/device/protocol/ready.h \
    mpix_gpu/device/protocol/report.h \
    mpix_gpu/device/protocol/resident.h \
    mpix_gpu/device/protocol/ring.h \
    mpix_gpu/device/protocol/run.h \
    mpix_gpu/device/protocol/shape.h \
    mpix_gpu/device/protocol/shim.h \
    mpix_gpu/device/protocol/shim_block.h \
    mpix_gpu/device/protocol/shim_cuda.h \
    mpix_gpu/device/protocol/shim_gpu.h \
    mpix_gpu/device/protocol/shim_hip.h \
    mpix_gpu/device/protocol/shim_host.h \
    mpix_gpu/device/protocol/shim_scope.h \
    mpix_gpu/device/protocol/short.h \
    mpix_gpu/device/protocol/task.h \
    mpix_gpu/device/protocol/team.h \
    mpix_gpu/device/protocol/teamwork.h \
    mpix_gpu/device/protocol/tiny.h \
    mpix_gpu/device/protocol/traffic.h \
    mpix_gpu/device/protocol/view.h \
    mpix_gpu/device/protocol/warrant.h \
    mpix_gpu/device/protocol/word.h

libmpix_gpu_la_SOURCES = $(protocol_headers) \
    mpix_gpu/api/check.c \
    mpix_gpu/api/check.h \
    mpix_gpu/api/collective.c \
    mpix_gpu/api/halo.c \
    mpix_gpu/api/join.h \
    mpix_gpu/api/message.c \
    mpix_gpu/api/queue.c \
    mpix_gpu/api/request.c \
    mpix_gpu/core/allocation.c \
    mpix_gpu/core/allocation.h \
    mpix_gpu/core/bells.c \
    mpix_gpu/core/bells.h \
    mpix_gpu/core/collective/arguments.c \
    mpix_gpu/core/collective/collective.c \
    mpix_gpu/core/collective/collective.h \
    mpix_gpu/core/collective/copies.c \
    mpix_gpu/core/collective/errands.c \
    mpix_gpu/core/collective/errands.h \
    mpix_gpu/core/collective/kinds.h \
    mpix_gpu/core/collective/nodes.c \
    mpix_gpu/core/collective/pairwise.c \
    mpix_gpu/core/collective/pieces.c \
    mpix_gpu/core/collective/pieces.h \
    mpix_gpu/core/collective/reduce.c \
    mpix_gpu/core/collective/team.c \
    mpix_gpu/core/collective/team.h \
    mpix_gpu/core/collective/user.c \
    mpix_gpu/core/captures.c \
    mpix_gpu/core/captures.h \
    mpix_gpu/core/completion.c \
    mpix_gpu/core/completion.h \
    mpix_gpu/core/ending.c \
    mpix_gpu/core/ending.h \
    mpix_gpu/core/engines.c \
    mpix_gpu/core/engines.h \
    mpix_gpu/core/enqueue.c \
    mpix_gpu/core/enqueue.h \
    mpix_gpu/core/halo/exchange.c \
    mpix_gpu/core/halo/grid.c \
    mpix_gpu/core/halo/halo.c \
    mpix_gpu/core/halo/halo.h \
    mpix_gpu/core/halo/indexed.c \
    mpix_gpu/core/halo/merge.c \
    mpix_gpu/core/halo/merge.h \
    mpix_gpu/core/halo/outline.c \
    mpix_gpu/core/halo/outline.h \
    mpix_gpu/core/halo/plan.c \
    mpix_gpu/core/halo/wires.c \
    mpix_gpu/core/launch.c \
    mpix_gpu/core/launch.h \
    mpix_gpu/core/loans.c \
    mpix_gpu/core/loans.h \
    mpix_gpu/core/match.c \
    mpix_gpu/core/match.h \
    mpix_gpu/core/matcher.c \
    mpix_gpu/core/matcher.h \
    mpix_gpu/core/memo.h \
    mpix_gpu/core/operand.c \
    mpix_gpu/core/operand.h \
    mpix_gpu/core/pair.c \
    mpix_gpu/core/pair.h \
    mpix_gpu/core/parting.c \
    mpix_gpu/core/parting.h \
    mpix_gpu/core/queue.c \
    mpix_gpu/core/queue.h \
    mpix_gpu/core/request.c \
    mpix_gpu/core/request.h \
    mpix_gpu/core/service.c \
    mpix_gpu/core/service.h \
    mpix_gpu/core/shadow.c \
    mpix_gpu/core/shadow.h \
    mpix_gpu/core/statuses.c \
    mpix_gpu/core/statuses.h \
    mpix_gpu/core/tables.c \
    mpix_gpu/core/tables.h \
    mpix_gpu/core/warrants.c \
    mpix_gpu/core/warrants.h \
    mpix_gpu/core/watch/audit.c \
    mpix_gpu/core/watch/audit.h \
    mpix_gpu/core/watch/diagnosis.c \
    mpix_gpu/core/watch/diagnosis.h \
    mpix_gpu/core/watch/driver_call.c \
    mpix_gpu/core/watch/driver_call.h \
    mpix_gpu/core/watch/health.c \
    mpix_gpu/core/watch/health.h \
    mpix_gpu/core/watch/hotline.h \
    mpix_gpu/core/watch/incident.c \
    mpix_gpu/core/watch/incident.h \
    mpix_gpu/core/watch/inquiry.c \
    mpix_gpu/core/watch/inquiry.h \
    mpix_gpu/core/watch/ledger.h \
    mpix_gpu/core/watch/order.c \
    mpix_gpu/core/watch/order.h \
    mpix_gpu/core/watch/stats.c \
    mpix_gpu/core/watch/stats.h \
    mpix_gpu/core/watch/testimony.c \
    mpix_gpu/core/watch/testimony.h \
    mpix_gpu/core/watch/unheard.c \
    mpix_gpu/core/watch/unheard.h \
    mpix_gpu/core/watch/watchdog.c \
    mpix_gpu/core/watch/watchdog.h \
    mpix_gpu/device/device.c \
    mpix_gpu/device/device.h \
    mpix_gpu/device/host/grid.c \
    mpix_gpu/device/host/grid.h \
    mpix_gpu/device/host/host.c \
    mpix_gpu/device/host/worker.c \
    mpix_gpu/device/host/worker.h \
    mpix_gpu/device/heap.c \
    mpix_gpu/device/heap.h \
    mpix_gpu/device/pool.c \
    mpix_gpu/device/pool.h \
    mpix_gpu/device/region.h \
    mpix_gpu/device/segment.c \
    mpix_gpu/device/trace.c \
    mpix_gpu/device/trace.h \
    mpix_gpu/device/wrap.c \
    mpix_gpu/device/wrap.h \
    mpix_gpu/transport/net.h \
    mpix_gpu/transport/node/mail.c \
    mpix_gpu/transport/node/mail.h \
    mpix_gpu/transport/node/mapping.c \
    mpix_gpu/transport/node/mapping.h \
    mpix_gpu/transport/node/node.c \
    mpix_gpu/transport/node/node.h \
    mpix_gpu/transport/peers.c \
    mpix_gpu/transport/peers.h \
    mpix_gpu/transport/terms.c \
    mpix_gpu/transport/terms.h \
    mpix_gpu/transport/tiers.c \
    mpix_gpu/transport/tiers.h

if WITH_LIBFABRIC
noinst_LTLIBRARIES += mpix_gpu/libnic.la
mpix_gpu_libnic_la_LIBADD = $(HWLOC_LIBS) -ldl
mpix_gpu_libnic_la_SOURCES = \
    mpix_gpu/transport/fabric/cxi.h \
    mpix_gpu/transport/fabric/endpoint.c \
    mpix_gpu/transport/fabric/endpoint.h \
    mpix_gpu/transport/fabric/library.c \
    mpix_gpu/transport/fabric/library.h \
    mpix_gpu/transport/fabric/locality.c \
    mpix_gpu/transport/fabric/locality.h \
    mpix_gpu/transport/fabric/nic.c \
    mpix_gpu/transport/fabric/nic.h \
    mpix_gpu/transport/fabric/provider.c \
    mpix_gpu/transport/fabric/provider.h

libmpix_gpu_la_LIBADD += mpix_gpu/libnic.la
libmpix_gpu_la_SOURCES += \
    mpix_gpu/transport/fabric/chain.c \
    mpix_gpu/transport/fabric/chain.h \
    mpix_gpu/transport/fabric/channel.c \
    mpix_gpu/transport/fabric/channel.h \
    mpix_gpu/transport/fabric/contact.c \
    mpix_gpu/transport/fabric/contact.h \
    mpix_gpu/transport/fabric/deferred.c \
    mpix_gpu/transport/fabric/deferred.h \
    mpix_gpu/transport/fabric/fabric.c \
    mpix_gpu/transport/fabric/fabric.h \
    mpix_gpu/transport/fabric/feed.c \
    mpix_gpu/transport/fabric/feed.h \
    mpix_gpu/transport/fabric/feeds.c \
    mpix_gpu/transport/fabric/feeds.h \
    mpix_gpu/transport/fabric/pair.c \
    mpix_gpu/transport/fabric/pair.h \
    mpix_gpu/transport/fabric/post.c \
    mpix_gpu/transport/fabric/post.h \
    mpix_gpu/transport/fabric/progress.c \
    mpix_gpu/transport/fabric/progress.h \
    mpix_gpu/transport/fabric/rider.c \
    mpix_gpu/transport/fabric/rider.h \
    mpix_gpu/transport/fabric/runner.c \
    mpix_gpu/transport/fabric/runner.h \
    mpix_gpu/transport/fabric/sockets.c \
    mpix_gpu/transport/fabric/sockets.h \
    mpix_gpu/transport/fabric/state.c \
    mpix_gpu/transport/fabric/state.h \
    mpix_gpu/transport/fabric/verbs.h
endif

if WITH_GPU
libmpix_gpu_la_SOURCES += \
    mpix_gpu/device/gpu/backlog.c \
    mpix_gpu/device/gpu/backlog.h \
    mpix_gpu/device/gpu/gpu.h \
    mpix_gpu/device/gpu/kernels.cu \
    mpix_gpu/device/gpu/kernels.h \
    mpix_gpu/device/gpu/release.c \
    mpix_gpu/device/gpu/release.h \
    mpix_gpu/device/gpu/streams.c \
    mpix_gpu/device/gpu/streams.h
endif

if WITH_CUDA
libmpix_gpu_la_SOURCES += \
    mpix_gpu/device/cuda/context.h \
    mpix_gpu/device/cuda/defaults.c \
    mpix_gpu/device/cuda/driver.c \
    mpix_gpu/device/cuda/driver.h \
    mpix_gpu/device/cuda/events.c \
    mpix_gpu/device/cuda/memory.c \
    mpix_gpu/device/cuda/nvtx.c \
    mpix_gpu/device/cuda/stream.c \
    mpix_gpu/device/cuda/upload.c \
    mpix_gpu/device/cuda/vmm.c
endif

if WITH_HIP
libmpix_gpu_la_SOURCES += \
    mpix_gpu/device/hip/context.c \
    mpix_gpu/device/hip/context.h \
    mpix_gpu/device/hip/events.c \
    mpix_gpu/device/hip/memory.c \
    mpix_gpu/device/hip/stream.c
endif

mpix_gpu/device/gpu/kernels.lo: $(protocol_headers) mpix_gpu/device/gpu/kernels.h

include/mpix_gpu_device.h: mpix_gpu/include/mpix_gpu_device.h mpix_gpu/util/pause.h $(protocol_headers) \
    maint/make-device-header
	$(AM_V_GEN)$(MKDIR_P) include && $(srcdir)/maint/make-device-header $(srcdir)/mpix_gpu >$@

make_man = $(srcdir)/maint/make-man $(srcdir)/mpix_gpu/include/mpix_gpu.h

install-data-local:
	$(make_man) '$(DESTDIR)$(mandir)/man3'

uninstall-local:
	rm -f '$(DESTDIR)$(mandir)'/man3/MPIX_Gpu*.3
