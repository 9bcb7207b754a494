! Every call of the module, on host queues, with mpi_f08 if F08 is defined and otherwise with mpi.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status), asynchronous :: name
#define STATUSES(name, n) type(MPI_Status), asynchronous :: name(n)
#define NTH(statuses, i) statuses(i)
#define EVERY_OTHER(statuses) statuses(::2)
#define TAG_OF(status) status%MPI_TAG
#else
#define HANDLE(kind) integer
#define STATUS(name) integer, asynchronous :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer, asynchronous :: name(MPI_STATUS_SIZE, n)
#define NTH(statuses, i) statuses(:, i)
#define EVERY_OTHER(statuses) statuses(:, ::2)
#define TAG_OF(status) status(MPI_TAG)
#endif
#define CHECK(condition) call verify(condition, __LINE__)
#define REFUSED(class, words) call refused(class, words, __LINE__)

module kernels
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  implicit none (type, external)
  private
  public :: double_it
contains
  subroutine double_it(argument) bind(c)
    type(c_ptr), value :: argument
    integer, pointer :: number
    call c_f_pointer(argument, number)
    number = 2 * number
  end subroutine double_it
end module kernels

program calls
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_intptr_t, c_loc, c_null_ptr, c_ptr
  use, intrinsic :: iso_fortran_env, only: real64
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  use mpix_gpu
  use kernels, only: double_it
  implicit none  ! not every mpi module declares all calls

  type(MPIX_GpuQueue) :: queue
  HANDLE(MPI_Comm) :: ring
  integer :: rank, ranks, next, previous, e, k

  call MPI_Init(e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .true.], .false., ring, e)
  call MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN, e)
  call MPI_Comm_rank(ring, rank, e)
  call MPI_Cart_shift(ring, 0, 1, previous, next, e)
  CHECK(queue == MPIX_GPU_QUEUE_NULL)
  call MPIX_GpuQueue_create(ring, MPIX_GPU_STREAM_HOST, c_null_ptr, MPI_INFO_NULL, queue, e)
  CHECK(e == MPI_SUCCESS .and. queue /= MPIX_GPU_QUEUE_NULL)

  call queue_calls()
  call direct_calls()
  call persistent_requests()
  call any_array_is_a_buffer()
  call sections_with_gaps_are_refused()
  call grid_halos()
  call indexed_halos()
  call collectives()
  call collectives_with_counts()
  call collectives_with_types_and_prefixes()
  call neighbour_collectives()
  call reductions()
  call directives_give_addresses()

  call MPIX_GpuQueue_abort(queue, "enough   ")
  call MPIX_GpuQueue_free(queue, e)
  CHECK(e == MPI_ERR_OTHER .and. queue == MPIX_GPU_QUEUE_NULL)
  CHECK(index(MPIX_GpuLast_error() // ".", "enough.") > 0)
  if (rank == 0) print "(a)", "all calls are right"
  call MPI_Finalize(e)

contains

  subroutine verify(condition, line)
    logical, intent(in) :: condition
    integer, intent(in) :: line
    if (condition) return
    print "(a, i0, 2a)", "wrong in line ", line, "; the last error is: ", MPIX_GpuLast_error()
    error stop
  end subroutine verify

  subroutine refused(class, words, line)
    integer, intent(in) :: class, line
    character(*), intent(in) :: words
    call verify(e == class .and. index(MPIX_GpuLast_error(), words) > 0, line)
  end subroutine refused

  subroutine finish()
    call MPIX_GpuQueue_wait(queue, e)
    CHECK(e == MPI_SUCCESS)
  end subroutine finish

  subroutine queue_calls()
    type(MPIX_GpuQueue) :: other
    HANDLE(MPI_Info) :: info
    integer, target, asynchronous :: number
    character(8) :: path
    logical :: flag
    call MPIX_GpuQueue_create(ring, MPIX_GPU_STREAM_HOST, 0_c_intptr_t, MPI_INFO_NULL, other)
    CHECK(other /= queue)
    call MPIX_GpuQueue_free(other)
    call MPIX_GpuQueue_connect(queue, 2, [next, previous])
    call MPIX_GpuQueue_get_info(queue, rank, info)
    call MPI_Info_get(info, "transport", len(path), path, flag, e)
    CHECK(flag .and. path == "self")
    call MPI_Info_free(info, e)
    call MPIX_GpuQueue_is_capturing(queue, flag)
    CHECK(.not. flag)

    e = -1
    call MPIX_GpuQueue_set_stream(queue, c_null_ptr, ierror=e)
    CHECK(e == MPI_SUCCESS)
    call MPIX_GpuQueue_set_stream(queue, 64_c_intptr_t, ierror=e)
    CHECK(e == MPI_ERR_ARG)
    call MPIX_GpuQueue_await_stream(queue, c_null_ptr, ierror=e)
    CHECK(e == MPI_SUCCESS)

    number = 21
    call MPIX_GpuQueue_call_after_graph(queue, double_it, c_loc(number), ierror=e)
    CHECK(e == MPI_ERR_UNSUPPORTED_OPERATION)
    call MPIX_GpuQueue_call(queue, double_it, c_loc(number))
    call MPIX_GpuQueue_mark(queue)
    do while (.not. flag)
      call MPIX_GpuQueue_test_mark(queue, flag)
    end do
    CHECK(number == 42)
    call MPIX_GpuQueue_test(queue, flag, ierror=e)
    CHECK(flag .and. e == MPI_SUCCESS)
  end subroutine queue_calls

  ! The buffers are plain locals, which an optimiser would like to keep in registers.
  subroutine direct_calls()
    type(MPIX_GpuRequest) :: requests(2)
    STATUS(status)
    STATUSES(both, 2)
    integer :: out(3), in(5), count
    out = rank
    in = -1
    call MPIX_GpuSend(out, 3, MPI_INTEGER, next, 7, queue)
    call MPIX_GpuRecv(in, 5_MPI_COUNT_KIND, MPI_INTEGER, previous, MPI_ANY_TAG, queue, status)
    call finish()
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    CHECK(all(in == [previous, previous, previous, -1, -1]) .and. count == 3 .and. TAG_OF(status) == 7)

    call MPIX_GpuIrecv(in(4), 2, MPI_INTEGER, next, 8, queue, requests(1))
    call MPIX_GpuIsend(out, 1, MPI_INTEGER, previous, 8, queue, requests(2))
    call MPIX_GpuWaitall(2, requests, both)
    CHECK(all(requests == MPIX_GPU_REQUEST_NULL))
    call finish()
    call MPI_Get_count(NTH(both, 1), MPI_INTEGER, count, e)
    CHECK(in(4) == next .and. in(5) == -1 .and. count == 1)

    call MPIX_GpuSendrecv(out, 3, MPI_INTEGER, next, 0, in, 2, MPI_INTEGER, previous, 0, queue, MPI_STATUS_IGNORE)
    call MPIX_GpuQueue_wait(queue, e)
    REFUSED(MPI_ERR_TRUNCATE, "truncated")
    call MPIX_GpuSend(buf=out, count=3, type=MPI_INTEGER, dest=ranks, tag=0, queue=queue, ierror=e)
    REFUSED(MPI_ERR_RANK, "the destination is rank")
  end subroutine direct_calls

  subroutine persistent_requests()
    type(MPIX_GpuRequest) :: requests(4), imported
    type(MPIX_GpuDeviceRequest) :: handle
    type(MPIX_GpuQueue) :: owner
    HANDLE(MPI_Request) :: plain
    STATUS(status)
    real(real64), pointer :: out(:)
    real(real64), asynchronous :: in(1000, 2)
    type(c_ptr) :: memory
    logical :: flag
    call MPIX_GpuAlloc_mem(8000_MPI_ADDRESS_KIND, queue, memory)
    call c_f_pointer(memory, out, [1000])
    call MPIX_GpuRecv_init(in(:, 1), 1000, MPI_DOUBLE_PRECISION, previous, 1, queue, requests(1))
    call MPIX_GpuSend_init([memory], 1000, MPI_DOUBLE_PRECISION, next, 1, queue, requests(2))
    call MPIX_GpuRecv_init(in(:, 2), 1000, MPI_DOUBLE_PRECISION, next, 2, queue, requests(3))
    call MPIX_GpuRsend_init(out, 1000, MPI_DOUBLE_PRECISION, previous, 2, queue, requests(4))
    call MPIX_GpuImatchall(2, requests)
    call MPIX_GpuMatchall(4, requests)
    call MPIX_GpuIs_matched(requests(1), flag)
    call MPIX_GpuRequest_get_queue(requests(1), owner)
    call MPIX_GpuRequest_get_device(requests(1), handle)
    CHECK(flag .and. owner == queue .and. handle%MPIX_VAL /= 0)

    out = rank
    call MPIX_GpuStart(requests(3))
    call MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE)
    call MPIX_GpuBarrier(queue)
    call MPIX_GpuStartall(1, requests(4:))
    call MPIX_GpuWait(requests(3), status)
    call MPIX_GpuWait(requests(4), MPI_STATUS_IGNORE)
    call finish()
    CHECK(all(nint(in(:, 1)) == previous) .and. all(nint(in(:, 2)) == next) .and. TAG_OF(status) == 2)
    do k = 1, 4
      call MPIX_GpuRequest_free(requests(k))
    end do

    call MPI_Send_init(out, 1, MPI_DOUBLE_PRECISION, next, 3, ring, plain, e)
    call MPIX_GpuRequest_import(plain, queue, imported, e)
    CHECK(e == merge(MPI_SUCCESS, MPI_ERR_UNSUPPORTED_OPERATION, imported /= MPIX_GPU_REQUEST_NULL))
    if (e == MPI_SUCCESS) call MPIX_GpuRequest_free(imported)
    call MPI_Request_free(plain, e)
    call finish()
    call MPIX_GpuFree_mem(out, queue, e)
    CHECK(e == MPI_SUCCESS)
  end subroutine persistent_requests

  subroutine pass(out, in, bytes)
    type(*), dimension(..), asynchronous, intent(in) :: out
    type(*), dimension(..), asynchronous, intent(inout) :: in
    integer, intent(in) :: bytes
    call MPIX_GpuSendrecv(out, bytes, MPI_BYTE, rank, 0, in, bytes, MPI_BYTE, rank, 0, queue, MPI_STATUS_IGNORE, e)
    if (e == MPI_SUCCESS) call finish()
  end subroutine pass

  subroutine pass_assumed_size(out, in)
    ! allow(assumed-size)
    integer, asynchronous, intent(inout) :: out(2, *), in(*)
    call MPIX_GpuSendrecv(out, 4, MPI_INTEGER, rank, 0, in, 4, MPI_INTEGER, rank, 0, queue, MPI_STATUS_IGNORE)
    call finish()
  end subroutine pass_assumed_size

  subroutine any_array_is_a_buffer()
    type :: particle
      real(real64) :: x
      integer :: id, kind
    end type particle
    type(particle), asynchronous :: sent(2), got(2)
    integer, asynchronous :: cube(3, 3, 3), line(9)
    character(5), asynchronous :: words(2), copy(2)
    HANDLE(MPI_Datatype) :: row
    integer(MPI_ADDRESS_KIND) :: address(1)
    sent = [particle(1, 2, 3), particle(4, 5, 6)]
    call pass(sent, got, 2 * storage_size(sent) / 8)
    CHECK(all(got%id == [2, 5]))
    words = ["hello", "world"]
    call pass(words, copy, 10)
    CHECK(all(copy == words))

    cube = reshape([(k, k = 1, 27)], shape(cube))
    call pass(cube(:, :, 2), line, 36)
    CHECK(all(line == [(k, k = 10, 18)]))
    call pass(cube(2:3, 3:3, 1:1), line(8:), 8)
    CHECK(all(line(7:) == [16, 8, 9]))
    call pass(cube(1:0:2, :, 1), line, 0)
    CHECK(e == MPI_SUCCESS)
    call pass_assumed_size(cube, line)
    CHECK(all(line(:5) == [1, 2, 3, 4, 14]))

    call MPI_Get_address(cube(2, 1, 1), address(1), e)
    call MPI_Type_create_hindexed(1, [3], address, MPI_INTEGER, row, e)
    call MPI_Type_commit(row, e)
    call MPIX_GpuSendrecv(MPI_BOTTOM, 1, row, rank, 0, line, 3, MPI_INTEGER, rank, 0, queue, MPI_STATUS_IGNORE)
    call MPI_Type_free(row, e)
    call finish()
    CHECK(all(line(:3) == [2, 3, 4]))
  end subroutine any_array_is_a_buffer

  subroutine sections_with_gaps_are_refused()
    type :: pair
      integer :: a, b
    end type pair
    type(pair), asynchronous :: pairs(4)
    complex, asynchronous :: z(4)
    integer, asynchronous :: square(4, 4)
    integer, allocatable, asynchronous :: nothing(:)
    type(MPIX_GpuRequest) :: requests(2)
    STATUSES(some, 4)
    logical :: idle
    square = 0
    call MPIX_GpuSend(square(1, :), 4, MPI_INTEGER, next, 0, queue, e)
    REFUSED(MPI_ERR_BUFFER, "MPIX_GpuSend: buf is an array section that is not contiguous")
    call MPIX_GpuIrecv(square(1:2, :), 8, MPI_INTEGER, next, 0, queue, requests(1), e)
    REFUSED(MPI_ERR_BUFFER, "dimension 2")
    call MPIX_GpuRecv_init(square(4:1:-1, 1), 4, MPI_INTEGER, next, 0, queue, requests(1), e)
    REFUSED(MPI_ERR_BUFFER, "dimension 1")
    call MPIX_GpuBcast(pairs%a, 4, MPI_INTEGER, 0, queue, e)
    REFUSED(MPI_ERR_BUFFER, "buffer is an array section")
    call MPIX_GpuAllreduce(square, z%im, 4, MPI_REAL, MPI_SUM, queue, e)
    REFUSED(MPI_ERR_BUFFER, "recvbuf is an array section")
    allocate(nothing(0))
    call MPIX_GpuSend(nothing, 0, MPI_INTEGER, MPI_PROC_NULL, 0, queue, e)
    CHECK(e == MPI_SUCCESS .and. requests(1) == MPIX_GPU_REQUEST_NULL)

    call MPIX_GpuIsend(square, 1, MPI_INTEGER, MPI_PROC_NULL, 0, queue, requests(2))
    call MPIX_GpuWaitall(2, requests, EVERY_OTHER(some), e)
    REFUSED(MPI_ERR_ARG, "statuses is an array section")
    call MPIX_GpuWaitall(2, requests, NTH(some, 1), e)
    REFUSED(MPI_ERR_ARG, "room for 1 of 2")
    call MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE)
    call finish()
    call MPIX_GpuQueue_test(queue, idle)
    CHECK(idle)
  end subroutine sections_with_gaps_are_refused

  ! The first dimension goes round the ranks, and in the second each is its own neighbour.
  subroutine grid_halos()
    integer, target, asynchronous :: u(0:4, 0:3, 2), v(0:4, 0:3)
    type(MPIX_GpuHalo) :: one, two
    type(MPIX_GpuQueue) :: owner
    type(MPIX_GpuDeviceRequest) :: handles(2)
    integer(MPI_ADDRESS_KIND) :: bytes
    integer :: fields
    call MPIX_GpuHalo_create_grid(2, [5, 4], [3, 2], [1, 1], MPI_ORDER_FORTRAN, [1, 1], [1, 1], .true., &
      MPI_INTEGER, 1, MPI_INFO_NULL, queue, one)
    call MPIX_GpuHalo_create_grid(2, [5, 4], [3, 2], [1, 1], MPI_ORDER_FORTRAN, [1, 1], [1, 1], .false., &
      MPI_INTEGER, 2, MPI_INFO_NULL, queue, two)
    call MPIX_GpuHalo_query(one, owner, fields, bytes)
    CHECK(owner == queue .and. fields == 1 .and. bytes == 80 .and. one /= two)

    v = -1
    v(1:3, 1:2) = 10 * rank + reshape([(k, k = 1, 6)], [3, 2])
    u(:, :, 1) = v
    u(:, :, 2) = merge(v + 1000, v, v > 0)
    call MPIX_GpuHalo_gather(one, v)
    call MPIX_GpuHalo_start_gather(two, u)
    call MPIX_GpuHalo_wait(two)
    call finish()
    CHECK(all(v(0, :) == 10 * previous + [6, 3, 6, 3]) .and. all(v(4, 1:2) == 10 * next + [1, 4]))
    CHECK(all(u(0, :, 2) == [-1, 10 * previous + 1003, 10 * previous + 1006, -1]))
    CHECK(all(u(1:3, 0, 1) == 10 * rank + [4, 5, 6]))

    u = 1
    v = 2
    call MPIX_GpuHalo_scatter(two, [c_loc(v), c_loc(u)], MPI_SUM)
    call MPIX_GpuHalo_start_scatter(one, u(:, :, 2), MPI_SUM)
    call MPIX_GpuHalo_wait(one)
    call finish()
    CHECK(all(v(1:3, 1) == [6, 4, 6]) .and. all(u(1:3, 2, 1) == [3, 2, 3]) .and. all(u(1:3, 1, 2) == [4, 2, 4]))

    call MPIX_GpuHalo_gather(one, v(1:3, :), e)
    REFUSED(MPI_ERR_BUFFER, "a field has 48 bytes, but the halo reaches 80")
    call MPIX_GpuHalo_gather(one, u(:, ::2, :), e)
    REFUSED(MPI_ERR_BUFFER, "not contiguous")
    call MPIX_GpuHalo_gather(two, v, e)
    REFUSED(MPI_ERR_ARG, "the halo has 2 fields")
    call MPIX_GpuHalo_gather(two, [c_loc(v)], e)
    REFUSED(MPI_ERR_ARG, "there are 1 addresses")
    call MPIX_GpuHalo_gather(one, c_loc(v), e)
    REFUSED(MPI_ERR_BUFFER, "fields is a scalar C_PTR")
    call MPIX_GpuSend(c_loc(v), 1, MPI_INTEGER, rank, 0, queue, e)
    REFUSED(MPI_ERR_BUFFER, "buf is a scalar C_PTR")
    call MPIX_GpuSendrecv([c_loc(u(1, 1, 2))], 1, MPI_INTEGER, rank, 0, [transfer(c_loc(v), c_null_ptr)], 1, &
      MPI_INTEGER, rank, 0, queue, MPI_STATUS_IGNORE)
    call finish()
    CHECK(v(0, 0) == 4)
    call MPIX_GpuHalo_get_device_gather(one, v, handles(1))
    call MPIX_GpuHalo_get_device_scatter(one, [c_loc(v)], MPI_MAX, handles(2))
    CHECK(all(handles%MPIX_VAL /= 0))
    call MPIX_GpuHalo_free(one)
    call MPIX_GpuHalo_free(two)
    CHECK(one == MPIX_GPU_HALO_NULL)
  end subroutine grid_halos

  subroutine indexed_halos()
    type(MPIX_GpuHalo) :: halo
    integer, asynchronous :: cells(3)
    cells = [-1, rank, -1]
    call MPIX_GpuHalo_create_indexed(2, [next, previous], [1, 0], [1_MPI_ADDRESS_KIND], [0, 1], &
      [2_MPI_ADDRESS_KIND], MPI_INTEGER, 1, MPI_INFO_NULL, queue, halo)
    call MPIX_GpuHalo_gather(halo, cells)
    call MPIX_GpuHalo_free(halo)
    call finish()
    CHECK(all(cells == [-1, rank, previous]))
  end subroutine indexed_halos

  subroutine collectives()
    integer, asynchronous :: mine, from_root, dealt, out(ranks), in(ranks, 3)
    integer :: all_ranks(ranks)
    all_ranks = [(k, k = 0, ranks - 1)]
    mine = rank
    from_root = rank
    out = 100 * rank + all_ranks
    in(rank + 1, 2) = rank
    call MPIX_GpuBcast(from_root, 1, MPI_INTEGER, ranks - 1, queue)
    call MPIX_GpuGather(mine, 1, MPI_INTEGER, in(:, 1), 1, MPI_INTEGER, 0, queue)
    call MPIX_GpuScatter(out, 1, MPI_INTEGER, dealt, 1, MPI_INTEGER, ranks - 1, queue)
    call MPIX_GpuAllgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in(:, 2), 1, MPI_INTEGER, queue)
    call MPIX_GpuAlltoall(out, 1, MPI_INTEGER, in(:, 3), 1, MPI_INTEGER, queue)
    call finish()
    CHECK(from_root == ranks - 1 .and. dealt == 100 * (ranks - 1) + rank)
    CHECK(rank /= 0 .or. all(in(:, 1) == all_ranks))
    CHECK(all(in(:, 2) == all_ranks) .and. all(in(:, 3) == 100 * all_ranks + rank))
  end subroutine collectives

  ! Each reverses the ranks' order, in both kinds of integer.
  subroutine collectives_with_counts()
    integer, asynchronous :: mine, dealt(2), out(ranks), in(ranks, 6)
    integer :: ones(ranks), back(ranks)
    integer(MPI_COUNT_KIND), parameter :: one = 1
    integer(MPI_COUNT_KIND) :: big_ones(ranks)
    integer(MPI_ADDRESS_KIND) :: big_back(ranks)
    ones = 1
    back = [(ranks - k, k = 1, ranks)]
    big_ones = ones
    big_back = back
    mine = rank
    out = 100 * rank + back
    call MPIX_GpuGatherv(mine, 1, MPI_INTEGER, in(:, 1), ones, back, MPI_INTEGER, 0, queue)
    call MPIX_GpuGatherv(mine, one, MPI_INTEGER, in(:, 2), big_ones, big_back, MPI_INTEGER, 0, queue)
    call MPIX_GpuAllgatherv(mine, 1, MPI_INTEGER, in(:, 3), ones, back, MPI_INTEGER, queue)
    call MPIX_GpuAllgatherv(mine, one, MPI_INTEGER, in(:, 4), big_ones, big_back, MPI_INTEGER, queue)
    call MPIX_GpuScatterv(out, ones, back, MPI_INTEGER, dealt(1), 1, MPI_INTEGER, 0, queue)
    call MPIX_GpuScatterv(out, big_ones, big_back, MPI_INTEGER, dealt(2), one, MPI_INTEGER, 0, queue)
    call MPIX_GpuAlltoallv(out, ones, back, MPI_INTEGER, in(:, 5), ones, back, MPI_INTEGER, queue)
    call MPIX_GpuAlltoallv(out, big_ones, big_back, MPI_INTEGER, in(:, 6), big_ones, big_back, MPI_INTEGER, queue)
    call finish()
    CHECK(rank /= 0 .or. all(in(:, 1:2) == spread(back, 2, 2)))
    CHECK(all(in(:, 3:4) == spread(back, 2, 2)) .and. all(dealt == rank))
    CHECK(all(in(:, 5:6) == spread(100 * back + rank, 2, 2)))
  end subroutine collectives_with_counts

  subroutine collectives_with_types_and_prefixes()
    integer, asynchronous :: mine, sums(4), out(ranks), in(ranks, 3)
    integer :: ones(ranks), back(ranks), bytes(ranks)
    integer(MPI_COUNT_KIND) :: big_ones(ranks)
    integer(MPI_ADDRESS_KIND) :: big_bytes(ranks)
    HANDLE(MPI_Datatype) :: types(ranks)
    ones = 1
    back = [(ranks - k, k = 1, ranks)]
    bytes = storage_size(mine) / 8 * back
    big_ones = ones
    big_bytes = bytes
    types = MPI_INTEGER
    mine = rank + 1
    sums = 0
    out = 100 * rank + back
    in(:, 3) = out
    call MPIX_GpuAlltoallw(out, ones, bytes, types, in(:, 1), ones, bytes, types, queue)
    call MPIX_GpuAlltoallw(out, big_ones, big_bytes, types, in(:, 2), big_ones, big_bytes, types, queue)
    call MPIX_GpuAlltoallw(MPI_IN_PLACE, ones, bytes, types(1:0), in(:, 3), ones, bytes, types, queue)
    call MPIX_GpuScan(mine, sums(1), 1, MPI_INTEGER, MPI_SUM, queue)
    call MPIX_GpuExscan(mine, sums(2), 1, MPI_INTEGER, MPI_SUM, queue)
    call MPIX_GpuReduce_scatter(out, sums(3), ones, MPI_INTEGER, MPI_MIN, queue)
    call MPIX_GpuReduce_scatter(out, sums(4), big_ones, MPI_INTEGER, MPI_MIN, queue)
    call finish()
    CHECK(all(in == spread(100 * back + rank, 2, 3)))
    CHECK(sums(1) == mine * (mine + 1) / 2 .and. sums(2) == sums(1) - mine)
    CHECK(all(sums(3:4) == back(rank + 1)))
  end subroutine collectives_with_types_and_prefixes

  ! In the ring's second dimension, each rank is its own neighbour.
  subroutine neighbour_collectives()
    integer, asynchronous :: mine, out(4), in(4, 6)
    integer, parameter :: ones(4) = 1, places(4) = [0, 1, 2, 3]
    integer(MPI_COUNT_KIND), parameter :: big_ones(4) = 1
    integer(MPI_ADDRESS_KIND), parameter :: bytes(4) = storage_size(mine) / 8 * places
    integer :: sources(4)
    HANDLE(MPI_Datatype) :: types(4)
    types = MPI_INTEGER
    sources = [previous, next, rank, rank]
    mine = rank
    out = 10 * rank + places
    call MPIX_GpuNeighbor_allgather(mine, 1, MPI_INTEGER, in(:, 1), 1, MPI_INTEGER, queue)
    call MPIX_GpuNeighbor_allgatherv(mine, 1, MPI_INTEGER, in(:, 2), ones, places, MPI_INTEGER, queue)
    call MPIX_GpuNeighbor_alltoall(out, 1, MPI_INTEGER, in(:, 3), 1, MPI_INTEGER, queue)
    call MPIX_GpuNeighbor_alltoallv(out, ones, places, MPI_INTEGER, in(:, 4), ones, places, MPI_INTEGER, queue)
    call MPIX_GpuNeighbor_alltoallw(out, ones, bytes, types, in(:, 5), ones, bytes, types, queue)
    call MPIX_GpuNeighbor_alltoallw(out, big_ones, bytes, types, in(:, 6), big_ones, bytes, types, queue)
    call finish()
    CHECK(all(in(:, 1:2) == spread(sources, 2, 2)))
    CHECK(all(in(:, 3:6) == spread(10 * sources + [1, 0, 3, 2], 2, 4)))
  end subroutine neighbour_collectives

  subroutine reductions()
    real(real64), asynchronous :: largest(2)
    complex, asynchronous :: z
    logical, asynchronous :: last, any_last
    integer, asynchronous :: parts(ranks), part
    largest = [real(real64) :: mod(rank + 1, ranks), rank]
    z = cmplx(1, rank)
    last = rank == ranks - 1
    parts = [(k, k = 1, ranks)]
    call MPIX_GpuAllreduce(MPI_IN_PLACE, largest, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, queue)
    call MPIX_GpuAllreduce(MPI_IN_PLACE, z, 1, MPI_COMPLEX, MPI_SUM, queue)
    call MPIX_GpuReduce(last, any_last, 1, MPI_LOGICAL, MPI_LOR, 0, queue)
    call MPIX_GpuReduce_scatter_block(parts, part, 1, MPI_INTEGER, MPI_SUM, queue)
    call finish()
    CHECK(all(nint(largest) == [ranks - 1, modulo(ranks - 2, ranks)]))
    CHECK(nint(z%re) == ranks .and. nint(z%im) == ranks * (ranks - 1) / 2)
    CHECK(part == ranks * (rank + 1) .and. (rank /= 0 .or. any_last))
  end subroutine reductions

  ! As docs/fortran.md has them. Without a GPU, the device's address is the host's.
  subroutine directives_give_addresses()
    integer, target, asynchronous :: u(4)
    u = 1
    !$acc data copy(u)
    !$acc host_data use_device(u)
    call MPIX_GpuAllreduce(MPI_IN_PLACE, u, 4, MPI_INTEGER, MPI_SUM, queue)
    !$acc end host_data
    call finish()
    !$acc end data
    !$omp target data map(u) use_device_addr(u)
    call MPIX_GpuAllreduce(MPI_IN_PLACE, u, 4, MPI_INTEGER, MPI_SUM, queue)
    call finish()
    !$omp end target data
    CHECK(all(u == ranks * ranks))
  end subroutine directives_give_addresses

end program calls
