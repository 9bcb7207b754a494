! jacobi.cu in Fortran: mpifort jacobi.F90 -o jacobi && mpiexec -n 4 ./jacobi
! With OpenACC and an NVIDIA GPU, the queue's stream is that of async(1). Otherwise it is a thread.
! Its kernels are in relax, and the program waits only at the end. docs/fortran.md has the options.
! With the argument `sections` it sends the edges as array sections, and not with the halo.
module plate
  use, intrinsic :: iso_c_binding, only: c_int, c_null_ptr, c_ptr
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  private

  real(real64), allocatable, asynchronous, public :: u(:, :), v(:, :)
  public :: gpu_stream, relax

contains

  ! The CUDA stream of async(1), or null if OpenACC has no NVIDIA GPU. GCC makes it at its first use.
  type(c_ptr) function gpu_stream()
#ifdef _OPENACC
    interface
      type(c_ptr) function acc_get_cuda_stream(async) bind(c)
        import :: c_int, c_ptr
        implicit none (type, external)
        integer(c_int), value :: async
      end function acc_get_cuda_stream
    end interface
    gpu_stream = acc_get_cuda_stream(1)
#else
    gpu_stream = c_null_ptr
#endif
  end function gpu_stream

  ! The kernels use no scalar or argument from outside. GCC would copy it to new device memory at each
  ! launch, and freeing that memory makes the host wait for the GPU.
  subroutine relax(nothing) bind(c)
    type(c_ptr), value :: nothing
    integer :: i, j
    associate (unused => nothing)
    end associate
    !$acc parallel present(u, v) async(1)
    !$acc loop collapse(2)
    do j = 1, ubound(v, 2)
      do i = 1, ubound(v, 1)
        v(i, j) = (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)) / 4
      end do
    end do
    !$acc end parallel
    !$acc parallel present(u, v) async(1)
    !$acc loop collapse(2)
    do j = 1, ubound(v, 2)
      do i = 1, ubound(v, 1)
        u(i, j) = v(i, j)
      end do
    end do
    !$acc end parallel
  end subroutine relax

end module plate

program jacobi
  use, intrinsic :: iso_c_binding, only: c_associated, c_null_ptr, c_ptr
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  use mpix_gpu
  use plate, only: gpu_stream, relax, u, v
  implicit none (type, external)

  integer, parameter :: side = 101, ones(2) = 1
  type(c_ptr) :: stream
  type(MPI_Comm) :: grid
  type(MPIX_GpuQueue) :: queue
  type(MPIX_GpuHalo) :: halo
  integer :: ranks(2), place(2), origin(2), owned(2), rank, nranks, step, i, j
  integer(int64), asynchronous :: checksum
  real(real64), asynchronous :: heat
  character(16) :: method

  call get_command_argument(1, method)
  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, nranks)
  ranks = 0
  call MPI_Dims_create(nranks, 2, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 2, ranks, [.false., .false.], .false., grid)
  call MPI_Comm_rank(grid, rank)
  call MPI_Cart_coords(grid, rank, 2, place)
  origin = side * place / ranks
  owned = side * (place + 1) / ranks - origin

  allocate(u(0:owned(1) + 1, 0:owned(2) + 1), v(owned(1), owned(2)), source=0.0_real64)
  if (origin(2) == 0) u(:, 0) = 1  ! the ghosts beyond one edge are hot, and the other edges cold

  !$acc data create(u, v)
  !$acc update device(u) async(1)
  stream = gpu_stream()
  call MPIX_GpuQueue_create(grid, merge(MPIX_GPU_STREAM_CUDA, MPIX_GPU_STREAM_HOST, c_associated(stream)), &
    stream, MPI_INFO_NULL, queue)
  call MPIX_GpuHalo_create_grid(2, shape(u), owned, ones, MPI_ORDER_FORTRAN, ones, ones, .false., &
    MPI_DOUBLE_PRECISION, 1, MPI_INFO_NULL, queue, halo)
  do step = 1, 300
    call exchange(u, owned(1), owned(2))
    if (c_associated(stream)) then
      call relax(c_null_ptr)
    else
      call MPIX_GpuQueue_call(queue, relax, c_null_ptr)
    end if
  end do
  call MPIX_GpuHalo_free(halo)
  call MPIX_GpuQueue_wait(queue)
  !$acc update self(u)
  !$acc end data

  ! The checksum covers every bit of every owned cell, and is the same for any number of ranks.
  heat = sum(u(1:owned(1), 1:owned(2)))
  checksum = 0
  do j = 1, owned(2)
    do i = 1, owned(1)
      checksum = ieor(checksum, &
        ishftc(transfer(u(i, j), checksum), mod((origin(2) + j) * side + origin(1) + i, 61)))
    end do
  end do
  call MPIX_GpuAllreduce(MPI_IN_PLACE, heat, 1, MPI_DOUBLE_PRECISION, MPI_SUM, queue)
  call MPIX_GpuAllreduce(MPI_IN_PLACE, checksum, 1, MPI_INTEGER8, MPI_BXOR, queue)
  call MPIX_GpuQueue_free(queue)
  if (rank == 0) print "(a, f0.4, a, z16.16, 2a)", "heat ", heat, ", checksum ", checksum, &
    ", on ", trim(merge("a GPU   ", "the host", c_associated(stream)))
  call MPI_Finalize()

contains

  ! The field is an argument, since gfortran 12 takes no allocatable array in use_device.
  subroutine exchange(f, m, n)
    integer, intent(in) :: m, n
    real(real64), asynchronous, intent(inout) :: f(0:m + 1, 0:n + 1)
    !$acc host_data use_device(f)
    if (method == "sections") then
      call send_edges(f, m, n)
    else
      call MPIX_GpuHalo_gather(halo, f)
    end if
    !$acc end host_data
  end subroutine exchange

  subroutine send_edges(f, m, n)
    real(real64), asynchronous, intent(inout) :: f(0:, 0:)
    integer, intent(in) :: m, n
    integer :: before, after
    call MPI_Cart_shift(grid, 0, 1, before, after)
    call shift(f(m, 1:n), after, f(0, 1:n), before)
    call shift(f(1, 1:n), before, f(m + 1, 1:n), after)
    call MPI_Cart_shift(grid, 1, 1, before, after)
    call shift(f(1:m, n), after, f(1:m, 0), before)
    call shift(f(1:m, 1), before, f(1:m, n + 1), after)
  end subroutine send_edges

  subroutine shift(edge, dest, ghosts, source)
    real(real64), asynchronous, intent(in) :: edge(:)
    real(real64), asynchronous, intent(inout) :: ghosts(:)
    integer, intent(in) :: dest, source
    call MPIX_GpuSendrecv(edge, size(edge), MPI_DOUBLE_PRECISION, dest, 0, ghosts, size(ghosts), &
      MPI_DOUBLE_PRECISION, source, 0, queue, MPI_STATUS_IGNORE)
  end subroutine shift

end program jacobi
