kernel_headers = \
    mpix_gpu/kernel/abi/abi.h \
    mpix_gpu/kernel/abi/channel.h \
    mpix_gpu/kernel/abi/coll.h \
    mpix_gpu/kernel/abi/coll_kinds.h \
    mpix_gpu/kernel/abi/device_request.h \
    mpix_gpu/kernel/abi/device_state.h \
    mpix_gpu/kernel/abi/geometry.h \
    mpix_gpu/kernel/abi/halo.h \
    mpix_gpu/kernel/abi/kernels.h \
    mpix_gpu/kernel/abi/launch.h \
    mpix_gpu/kernel/abi/layout.h \
    mpix_gpu/kernel/abi/limits.h \
    mpix_gpu/kernel/abi/reduce.h \
    mpix_gpu/kernel/abi/report.h \
    mpix_gpu/kernel/abi/scratch.h \
    mpix_gpu/kernel/abi/step.h \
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
    mpix_gpu/kernel/coll/reduce_units.h \
    mpix_gpu/kernel/coll/team.h \
    mpix_gpu/kernel/coll/tiny.h \
    mpix_gpu/kernel/grid.h mpix_gpu/kernel/background.h mpix_gpu/kernel/batch.h \
    mpix_gpu/kernel/p2p/get.h mpix_gpu/kernel/p2p/lock.h mpix_gpu/kernel/p2p/store.h \
    mpix_gpu/kernel/p2p/channels.h \
    mpix_gpu/kernel/p2p/eager.h \
    mpix_gpu/kernel/p2p/eager_fast.h \
    mpix_gpu/kernel/p2p/early_cts.h \
    mpix_gpu/kernel/p2p/fifo.h \
    mpix_gpu/kernel/p2p/match_index.h \
    mpix_gpu/kernel/p2p/matching.h \
    mpix_gpu/kernel/p2p/rndv.h \
    mpix_gpu/kernel/p2p/rndv_fast.h \
    mpix_gpu/kernel/p2p/status.h \
    mpix_gpu/kernel/persistent/buffered.h \
    mpix_gpu/kernel/persistent/copy_engine.h \
    mpix_gpu/kernel/persistent/device_request.h \
    mpix_gpu/kernel/persistent/halo_merge.h \
    mpix_gpu/kernel/persistent/mapped.h \
    mpix_gpu/kernel/persistent/pair.h \
    mpix_gpu/kernel/persistent/pair_fast.h \
    mpix_gpu/kernel/persistent/ready_check.h \
    mpix_gpu/kernel/persistent/slice.h \
    mpix_gpu/kernel/prims/conn.h \
    mpix_gpu/kernel/prims/layout_copy.h \
    mpix_gpu/kernel/prims/layout_word.h \
    mpix_gpu/kernel/prims/ll.h \
    mpix_gpu/kernel/prims/net.h \
    mpix_gpu/kernel/prims/reduce.h \
    mpix_gpu/kernel/prims/report.h \
    mpix_gpu/kernel/prims/task.h \
    mpix_gpu/kernel/prims/unaligned.h \
    mpix_gpu/kernel/prims/wait.h \
    mpix_gpu/kernel/progress.h \
    mpix_gpu/kernel/run.h \
    mpix_gpu/kernel/stats.h

libmpix_gpu_la_SOURCES += $(kernel_headers)
