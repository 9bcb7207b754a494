! jacobi.cu in Fortran, on a host queue: mpifort jacobi.f90 -o jacobi && mpiexec -n 4 ./jacobi
! The queue's stream is a thread, and its kernel is relax. The program waits only at the end.
! With the argument `sections` it sends the edges as array sections, and not with the halo.
module plate
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  private

  type, public :: sweep
    real(real64), pointer, contiguous :: old(:, :), new(:, :)
  end type sweep
  public :: relax

contains

  subroutine relax(argument) bind(c)
    type(c_ptr), value :: argument
    type(sweep), pointer :: it
    integer :: i, j
    call c_f_pointer(argument, it)
    do concurrent (j = 1:ubound(it%old, 2) - 1, i = 1:ubound(it%old, 1) - 1)
      it%new(i, j) = (it%old(i - 1, j) + it%old(i + 1, j) + it%old(i, j - 1) + it%old(i, j + 1)) / 4
    end do
  end subroutine relax

end module plate

program jacobi
  use, intrinsic :: iso_c_binding, only: c_loc, c_null_ptr
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  use mpix_gpu
  use plate, only: relax, sweep
  implicit none (type, external)

  integer, parameter :: side = 101, ones(2) = 1
  real(real64), allocatable, target, asynchronous :: u(:, :), v(:, :)
  type(sweep), target :: sweeps(0:1)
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

  allocate(u(0:owned(1) + 1, 0:owned(2) + 1), source=0.0_real64)
  if (origin(2) == 0) u(:, 0) = 1  ! the ghosts beyond one edge are hot, and the other edges cold
  allocate(v, source=u)
  sweeps = [sweep(u, v), sweep(v, u)]

  call MPIX_GpuQueue_create(grid, MPIX_GPU_STREAM_HOST, c_null_ptr, MPI_INFO_NULL, queue)
  call MPIX_GpuHalo_create_grid(2, shape(u), owned, ones, MPI_ORDER_FORTRAN, ones, ones, .false., &
    MPI_DOUBLE_PRECISION, 1, MPI_INFO_NULL, queue, halo)
  do step = 0, 299
    if (method == "sections") then
      call send_edges(sweeps(mod(step, 2))%old, owned(1), owned(2))
    else
      call MPIX_GpuHalo_gather(halo, sweeps(mod(step, 2))%old)
    end if
    call MPIX_GpuQueue_call(queue, relax, c_loc(sweeps(mod(step, 2))))
  end do
  call MPIX_GpuHalo_free(halo)
  call MPIX_GpuQueue_wait(queue)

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
  if (rank == 0) print "(a, f0.4, a, z16.16)", "heat ", heat, ", checksum ", checksum
  call MPI_Finalize()

contains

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
