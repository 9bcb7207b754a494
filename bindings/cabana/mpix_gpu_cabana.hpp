// A communication back end for Cabana. Write the tag Cabana::MpixGpu in the place of Cabana::Mpi:
//
//     auto halo = Cabana::Grid::createHalo<Cabana::MpixGpu>(pattern, width, *u);
//     halo->gather(space, *u);
//
// On Cuda and HIP, a grid's gather or scatter takes its place in the instance's stream. The calls
// on particles return when they are done, as Cabana's own do. Errors go to the communicator's error
// handler, and if that returns they are thrown as MPIXGpu::Error.
#ifndef MPIX_GPU_CABANA_HPP
#define MPIX_GPU_CABANA_HPP

#if !__has_include(<Cabana_Tags.hpp>)
#error "mpix_gpu_cabana.hpp needs a Cabana that is newer than 0.7.0, and has the tag Cabana::Mpi"
#endif

#include <Cabana_Core.hpp>
#ifndef Cabana_ENABLE_MPI
#error "mpix_gpu_cabana.hpp needs a Cabana that was built with MPI"
#endif

#include "mpix_gpu_cabana/grid.hpp"
#include "mpix_gpu_cabana/particles.hpp"

#endif
