/* Wraps MPICH's start and polls, and what it asks of a GPU's runtime. Its temporary buffers stay in
 * pageable memory, since pinning and freeing would make a context and wait for the program's
 * kernels. */
#include "mpich/versions.h"

#include "mpich/gpu/lending.h"
#include "mpich/gpu/one_sided.h"
#include "mpich/gpu/rendezvous.h"
#include "mpix_gpu.h"
#include "util/log.h"

MG_WRAP(MPID_Init);
MG_WRAP(MPIR_Progress_hook_exec_all);
MG_WRAP(MPL_gpu_query_support);
MG_WRAP(MPL_gpu_malloc);
MG_WRAP(MPL_gpu_free);
MG_WRAP(MPL_gpu_register_host);
MG_WRAP(MPL_gpu_unregister_host);

static int end(void *unused)
{
    mg_copiers_lock();
    mg_borrow_end_all();
    mg_copiers_unlock();
    return MPI_SUCCESS;
}

/* MPICH would give the NIC the blocks of a datatype that only begins in host memory. */
static void pack_for_network(void)
{
    MPIDI_OFI_global.settings.enable_pt2pt_nopack = false;
}

/* MPICH has turned its paths off, having found no device of its own. A user's choice stands. */
int __wrap_MPID_Init(int required, int *provided)
{
    int is_wanted = true;
    MPL_env2int("MPIR_CVAR_ENABLE_GPU", &is_wanted);
    MPIR_CVAR_ENABLE_GPU = is_wanted && mg_memory_has_devices();
    const int code = __real_MPID_Init(required, provided);
    if (code != MPI_SUCCESS || !MPIR_CVAR_ENABLE_GPU)
        return code;
    mg_settings settings;
    if (mg_settings_read(MPI_INFO_NULL, &settings) == MPI_SUCCESS)
        mg_log_configure(settings.log, MPIR_Process.rank);
    mg_memory_start(pack_for_network);
    mg_one_sided_start();
    mg_rendezvous_start();
    MPIR_Add_finalize(end, NULL, MPIR_FINALIZE_CALLBACK_DEFAULT_PRIO);
    return MPI_SUCCESS;
}

int __wrap_MPIR_Progress_hook_exec_all(MG_VCI(int vci) int *made_progress)
{
    if (atomic_load_explicit(&mg_copiers_may_linger, memory_order_relaxed))
        mg_copiers_keep_awake();
    return __real_MPIR_Progress_hook_exec_all(MG_VCI(vci) made_progress);
}

int __wrap_MPL_gpu_query_support(MPL_gpu_type_t *type)
{
    const int kind = mg_memory_kind();
    *type = kind == MPIX_GPU_STREAM_CUDA  ? MPL_GPU_TYPE_CUDA
            : kind == MPIX_GPU_STREAM_HIP ? MPL_GPU_TYPE_HIP
                                          : MPL_GPU_TYPE_NONE;
    return MPL_SUCCESS;
}

int __wrap_MPL_gpu_malloc(void **memory, size_t bytes, MPL_gpu_device_handle_t device)
{
    return MPL_gpu_malloc_host(memory, bytes);
}

int __wrap_MPL_gpu_free(void *memory)
{
    return MPL_gpu_free_host(memory);
}

int __wrap_MPL_gpu_register_host(const void *start, size_t bytes)
{
    mg_memory_add_host_range(start, bytes);
    return MPL_SUCCESS;
}

int __wrap_MPL_gpu_unregister_host(const void *start)
{
    mg_memory_remove_host_range(start);
    return MPL_SUCCESS;
}
