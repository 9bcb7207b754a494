# cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX && cmake --build DIR
# builds the ring, and the Jacobi solver in Fortran where there is the module. -DWITH_KOKKOS=ON adds
# the one in Kokkos, and -DWITH_CABANA=ON the one in Cabana. The examples in the loop below are built
# by name, as with --target particles: for host queues, or with -DWITH_CUDA=ON for a GPU.
cmake_minimum_required(VERSION 3.16)
project(mpix-gpu-examples C CXX)

find_package(MPIXGpu 0.1 REQUIRED OPTIONAL_COMPONENTS Fortran)
add_executable(ring-host ring-host.c)
target_link_libraries(ring-host MPIXGpu::MPIXGpu)

if(MPIXGpu_Fortran_FOUND)
  enable_language(Fortran)
  add_executable(jacobi-fortran jacobi.F90)
  target_link_libraries(jacobi-fortran MPIXGpu::Fortran)
endif()

option(WITH_CUDA "Build the portable examples for a CUDA GPU" OFF)
if(WITH_CUDA)
  enable_language(CUDA)
endif()
foreach(name jacobi jacobi-mpi stencil27 deposit particles staggered cg resident resident-cg)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cu)
  target_link_libraries(${name} MPIXGpu::MPIXGpu)
  if(WITH_CUDA)
    target_compile_options(${name} PRIVATE --extended-lambda)
  else()
    set_source_files_properties(${name}.cu PROPERTIES LANGUAGE CXX COMPILE_FLAGS "-x c++")
  endif()
endforeach()

option(WITH_KOKKOS "Build the solver in Kokkos" OFF)
if(WITH_KOKKOS)
  find_package(Kokkos REQUIRED)
  add_executable(jacobi-kokkos jacobi-kokkos.cpp)
  target_link_libraries(jacobi-kokkos MPIXGpu::MPIXGpu Kokkos::kokkos)
endif()

option(WITH_CABANA "Build the solver in Cabana" OFF)
if(WITH_CABANA)
  find_package(Cabana REQUIRED)
  add_executable(jacobi-cabana jacobi-cabana.cpp)
  target_link_libraries(jacobi-cabana MPIXGpu::MPIXGpu Cabana::Grid)
endif()
