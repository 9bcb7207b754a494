kernel_headers = \
    mpix_gpu/kernel/abi/abi.h \
    mpix_gpu/kernel/abi/coll.h \
    mpix_gpu/kernel/abi/device_request.h \
    mpix_gpu/kernel/abi/geometry.h \
    mpix_gpu/kernel/abi/layout.h \
    mpix_gpu/kernel/arch/arch.h \
    mpix_gpu/kernel/arch/block_group.h \
    mpix_gpu/kernel/arch/cuda.h \
    mpix_gpu/kernel/arch/gpu.h \
    mpix_gpu/kernel/arch/hip.h \
    mpix_gpu/kernel/arch/host.h \
    mpix_gpu/kernel/arch/user_group.h \
    mpix_gpu/kernel/coll/bulk.h \
    mpix_gpu/kernel/coll/direct_read.h \
    mpix_gpu/kernel/coll/node_coll.h \
    mpix_gpu/kernel/coll/oneshot.h \
    mpix_gpu/kernel/coll/reduce_local.h \
    mpix_gpu/kernel/coll/team.h \
    mpix_gpu/kernel/coll/tiny.h \
    mpix_gpu/kernel/grid.h \
    mpix_gpu/kernel/p2p/eager_counted.h \
    mpix_gpu/kernel/p2p/eager_fast.h \
    mpix_gpu/kernel/p2p/early_cts.h \
    mpix_gpu/kernel/p2p/fifo.h \
    mpix_gpu/kernel/p2p/match_index.h \
    mpix_gpu/kernel/p2p/matching.h \
    mpix_gpu/kernel/p2p/rndv.h \
    mpix_gpu/kernel/persistent/copy_engine.h \
    mpix_gpu/kernel/persistent/device_request.h \
    mpix_gpu/kernel/persistent/halo_merge.h \
    mpix_gpu/kernel/persistent/pair.h \
    mpix_gpu/kernel/persistent/pair_fast.h \
    mpix_gpu/kernel/persistent/ready_check.h \
    mpix_gpu/kernel/prims/layout_copy.h \
    mpix_gpu/kernel/prims/layout_word.h \
    mpix_gpu/kernel/prims/ll.h \
    mpix_gpu/kernel/prims/net.h \
    mpix_gpu/kernel/prims/reduce.h \
    mpix_gpu/kernel/prims/report.h \
    mpix_gpu/kernel/prims/task.h \
    mpix_gpu/kernel/run.h \
    mpix_gpu/kernel/stats.h

libmpix_gpu_la_SOURCES += $(kernel_headers)
