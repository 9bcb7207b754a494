/* Turns MPICH's paths for device memory on. maint/build-mpich puts this file ahead of MPICH's own
 * mpl.h, so that MPICH asks memory.c where a buffer lies. A change here builds MPICH anew. */
#include_next <mpl.h>

#ifndef MG_MPICH_GPU_MPL_H
#define MG_MPICH_GPU_MPL_H

#include <stdbool.h>

/* MPICH's own vendor code stays out. */
#define MPL_HAVE_GPU MPL_GPU_TYPE_NONE
/* Or each query would read a thread's variable, which only MPICH's own stream calls set. */
#undef MPL_HAS_TLS

/* memory.h describes these. The weak ones serve until the graft, and see no device. */
#define MG_UNTIL_GRAFT __attribute__((weak, visibility("hidden")))
MG_UNTIL_GRAFT void *mg_no_driver;
MG_UNTIL_GRAFT void *const *mg_driver_watch = &mg_no_driver;
MG_UNTIL_GRAFT bool mg_is_device_memory(const void *address);
MG_UNTIL_GRAFT bool mg_is_device_memory(const void *address)
{
    (void)address;
    return false;
}

static inline bool mg_may_have_device(void)
{
    return __builtin_expect(*__atomic_load_n(&mg_driver_watch, __ATOMIC_RELAXED) != NULL, false);
}

static inline int mg_mpl_query(const void *address, MPL_pointer_attr_t *found)
{
    const bool is_device = mg_may_have_device() && mg_is_device_memory(address);
    found->type = is_device ? MPL_GPU_POINTER_DEV : MPL_GPU_POINTER_UNREGISTERED_HOST;
    found->device = is_device ? 0 : MPL_GPU_DEVICE_INVALID;
    return MPL_SUCCESS;
}

/* `known` is the result of an earlier query, or null. */
static inline int mg_mpl_is_device(const void *address, const MPL_pointer_attr_t *known)
{
    return known ? known->type == MPL_GPU_POINTER_DEV
                 : mg_may_have_device() && mg_is_device_memory(address);
}

#define MPL_gpu_query_pointer_attr mg_mpl_query
#define MPL_gpu_query_pointer_is_dev mg_mpl_is_device
#define MPL_gpu_query_pointer_is_strict_dev mg_mpl_is_device
#define MPL_gpu_attr_is_dev(known) mg_mpl_is_device(NULL, known)
#define MPL_gpu_attr_is_strict_dev(known) mg_mpl_is_device(NULL, known)

/* From 4.3 on, MPICH keeps device memory from the kernel's copies (CMA, XPMEM) only if it has its
 * GPU IPC. So it is told that it has, and single_copy.c answers for that. */
#if defined MPICHCONF_H_INCLUDED && !defined MPIDI_CH4_SHM_ENABLE_GPU
#define MPIDI_CH4_SHM_ENABLE_GPU 1
#pragma weak MPIDI_GPUI_global
#pragma weak MPL_gpu_ipc_handle_is_valid
#define MG_DO_NOTHING(call)                                                                        \
    MG_UNTIL_GRAFT int call;                                                                       \
    MG_UNTIL_GRAFT int call                                                                        \
    {                                                                                              \
        return 0;                                                                                  \
    }
struct MPIR_Comm;
MG_DO_NOTHING(MPIDI_GPU_init_local(void))
MG_DO_NOTHING(MPIDI_GPU_init_world(void))
MG_DO_NOTHING(MPIDI_GPU_comm_bootstrap(struct MPIR_Comm *comm))
MG_DO_NOTHING(MPIDI_GPU_mpi_finalize_hook(void))
#endif

#endif
