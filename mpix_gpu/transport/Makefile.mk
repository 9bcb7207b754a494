libmpix_gpu_la_SOURCES += \
    mpix_gpu/transport/config.c \
    mpix_gpu/transport/config.h \
    mpix_gpu/transport/counters.c \
    mpix_gpu/transport/counters.h \
    mpix_gpu/transport/ipc/arena.c \
    mpix_gpu/transport/ipc/arena.h \
    mpix_gpu/transport/ipc/ctrl_thread.c \
    mpix_gpu/transport/ipc/ctrl_thread.h \
    mpix_gpu/transport/ipc/ipc.c \
    mpix_gpu/transport/ipc/known_peers.c \
    mpix_gpu/transport/ipc/known_peers.h \
    mpix_gpu/transport/ipc/link_test.c \
    mpix_gpu/transport/ipc/link_test.h \
    mpix_gpu/transport/ipc/mailbox.c \
    mpix_gpu/transport/ipc/mailbox.h \
    mpix_gpu/transport/ipc/mapping.c \
    mpix_gpu/transport/ipc/mapping.h \
    mpix_gpu/transport/ipc/pair.c \
    mpix_gpu/transport/ipc/pair.h \
    mpix_gpu/transport/ipc/process.c \
    mpix_gpu/transport/ipc/process.h \
    mpix_gpu/transport/ipc/setup.c \
    mpix_gpu/transport/ipc/setup.h \
    mpix_gpu/transport/node_map.c \
    mpix_gpu/transport/node_map.h \
    mpix_gpu/transport/peers.c \
    mpix_gpu/transport/peers.h \
    mpix_gpu/transport/transport.h

if WITH_LIBFABRIC
noinst_LTLIBRARIES += mpix_gpu/libnic.la
mpix_gpu_libnic_la_LIBADD = $(HWLOC_LIBS) -ldl
mpix_gpu_libnic_la_SOURCES = \
    mpix_gpu/transport/ofi/nic/cxi.h \
    mpix_gpu/transport/ofi/nic/endpoint.c \
    mpix_gpu/transport/ofi/nic/endpoint.h \
    mpix_gpu/transport/ofi/nic/library.c \
    mpix_gpu/transport/ofi/nic/library.h \
    mpix_gpu/transport/ofi/nic/locality.c \
    mpix_gpu/transport/ofi/nic/locality.h \
    mpix_gpu/transport/ofi/nic/nic.c \
    mpix_gpu/transport/ofi/nic/nic.h \
    mpix_gpu/transport/ofi/nic/provider.c \
    mpix_gpu/transport/ofi/nic/provider.h \
    mpix_gpu/transport/ofi/nic/sockets.c \
    mpix_gpu/transport/ofi/nic/sockets.h

libmpix_gpu_la_LIBADD += mpix_gpu/libnic.la
libmpix_gpu_la_SOURCES += \
    mpix_gpu/transport/ofi/chain.c \
    mpix_gpu/transport/ofi/chain.h \
    mpix_gpu/transport/ofi/channel.c \
    mpix_gpu/transport/ofi/channel.h \
    mpix_gpu/transport/ofi/ctrl.c \
    mpix_gpu/transport/ofi/ctrl.h \
    mpix_gpu/transport/ofi/deferred.c \
    mpix_gpu/transport/ofi/deferred.h \
    mpix_gpu/transport/ofi/doorbell.c \
    mpix_gpu/transport/ofi/doorbell.h \
    mpix_gpu/transport/ofi/memory.c \
    mpix_gpu/transport/ofi/memory.h \
    mpix_gpu/transport/ofi/ofi.c \
    mpix_gpu/transport/ofi/order.c \
    mpix_gpu/transport/ofi/order.h \
    mpix_gpu/transport/ofi/pair.c \
    mpix_gpu/transport/ofi/pair.h \
    mpix_gpu/transport/ofi/peer.c \
    mpix_gpu/transport/ofi/peer.h \
    mpix_gpu/transport/ofi/piggyback.c \
    mpix_gpu/transport/ofi/piggyback.h \
    mpix_gpu/transport/ofi/progress.c \
    mpix_gpu/transport/ofi/progress.h \
    mpix_gpu/transport/ofi/proxy.c \
    mpix_gpu/transport/ofi/proxy.h \
    mpix_gpu/transport/ofi/send_queue.c \
    mpix_gpu/transport/ofi/send_queue.h \
    mpix_gpu/transport/ofi/status.c \
    mpix_gpu/transport/ofi/status.h \
    mpix_gpu/transport/ofi/work_request.c \
    mpix_gpu/transport/ofi/work_request.h \
    mpix_gpu/transport/ofi/zero_copy.c \
    mpix_gpu/transport/ofi/zero_copy.h
endif
