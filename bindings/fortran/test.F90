! Every call of the module, on host queues, with mpi_f08 if F08 is defined and otherwise with mpi.
! With the argument `gpu`, only device_pointers_and_their_sections runs, on a CUDA queue.
#ifdef F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status), asynchronous :: name
#define STATUSES(name, n) type(MPI_Status), asynchronous :: name(n)
#define NTH(statuses, i) statuses(i)
#define EVERY_OTHER(statuses) statuses(::2)
#define TAG_OF(status) status%MPI_TAG
#define HALF(type) type
#else
#define HANDLE(kind) integer
#define STATUS(name) integer, asynchronous :: name(MPI_STATUS_SIZE)
#define STATUSES(name, n) integer, asynchronous :: name(MPI_STATUS_SIZE, n)
#define NTH(statuses, i) statuses(:, i)
#define EVERY_OTHER(statuses) statuses(:, ::2)
#define TAG_OF(status) status(MPI_TAG)
#define HALF(type) type%MPI_VAL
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
  use, intrinsic :: iso_fortran_env, only: int16, real64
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
  type(MPIX_GpuRequest) :: pending(16)
  integer :: made = 0
  character(8) :: backend

  call MPI_Init(e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .true.], .false., ring, e)
  call MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN, e)
  call MPI_Comm_rank(ring, rank, e)
  call MPI_Cart_shift(ring, 0, 1, previous, next, e)
  CHECK(queue == MPIX_GPU_QUEUE_NULL)
  call get_command_argument(1, backend)
  call MPIX_GpuQueue_create(ring, merge(MPIX_GPU_STREAM_CUDA, MPIX_GPU_STREAM_HOST, backend == "gpu"), c_null_ptr, &
    MPI_INFO_NULL, queue, e)
  CHECK(e == MPI_SUCCESS .and. queue /= MPIX_GPU_QUEUE_NULL)

  call device_pointers_and_their_sections()
  if (backend /= "gpu") then
    call queue_calls()
    call direct_calls()
    call persistent_requests()
    call any_array_is_a_buffer()
    call sections_are_sent_in_element_order()
    call sections_that_do_not_fit_are_refused()
    call grid_halos()
    call indexed_halos()
    call joined_halos_of_pieces()
    call pieces_with_addresses()
    call blocking_collectives()
    call nonblocking_collectives()
    call persistent_collectives()
    call counted_exchanges()
    call half_precision_sums()
    call directives_give_addresses()
  end if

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

  subroutine sections_are_sent_in_element_order()
    type :: pair
      integer :: a, b
    end type pair
    type(pair), asynchronous :: pairs(4)
    integer, asynchronous :: u(12, 5), v(12, 5), flat(60), table(ranks, 3), turned(2, 0:3, ranks)
    integer :: theirs(12, 5), wanted(12, 5), twos(ranks), back(ranks)
    type(MPIX_GpuRequest) :: requests(2)
    u = reshape([(100 * rank + k, k = 1, 60)], shape(u))
    theirs = u + 100 * (previous - rank)
    call MPIX_GpuSendrecv(u(1:12:5, 5:1:-2), 9, MPI_INTEGER, next, 0, flat, 9, MPI_INTEGER, previous, 0, queue, &
      MPI_STATUS_IGNORE)
    pairs = pair(0, 0)
    call MPIX_GpuSendrecv(u(2, :), 3, MPI_INTEGER, next, 0, pairs%b, 4, MPI_INTEGER, previous, 0, queue, &
      MPI_STATUS_IGNORE)
    call finish()
    CHECK(all(flat(:9) == reshape(theirs(1:12:5, 5:1:-2), [9])))
    CHECK(all(pairs%a == 0) .and. all(pairs%b == [theirs(2, :3), 0]))

    v = 0
    wanted = 0
    wanted(12:3:-1, 1:5:2) = theirs(2:11, 2:4)
    call MPIX_GpuRecv_init(v(12:3:-1, 1:5:2), 30, MPI_INTEGER, previous, 0, queue, requests(1))
    call MPIX_GpuSend_init(u(2:11, 2:4), 30, MPI_INTEGER, next, 0, queue, requests(2))
    call MPIX_GpuMatchall(2, requests)
    call MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE)
    call MPIX_GpuRequest_free(requests(1))
    call MPIX_GpuRequest_free(requests(2))
    turned = 0
    call MPIX_GpuAllgather(u(1, 2:3), 2, MPI_INTEGER, turned(2, 1:2, :), 2, MPI_INTEGER, queue)
    table = rank
    call MPIX_GpuBcast(table(1, :), 3, MPI_INTEGER, ranks - 1, queue)
    call finish()
    CHECK(all(v == wanted))
    CHECK(all(turned(2, 1:2, :) == reshape([(100 * k + 13, 100 * k + 25, k = 0, ranks - 1)], [2, ranks])))
    CHECK(count(turned /= 0) == 2 * ranks)
    CHECK(all(table(1, :) == ranks - 1) .and. all(table(2:, :) == rank))

    ! The blocks go in the reverse of the ranks' order. Only the root's counts are read.
    turned = 0
    twos = 2
    back = [(2 * (ranks - k), k = 1, ranks)]
    call MPIX_GpuAllgatherv(u(1, 2:3), 2_MPI_COUNT_KIND, MPI_INTEGER, turned(1, 1:2, :), int(twos, MPI_COUNT_KIND), &
      int(back, MPI_ADDRESS_KIND), MPI_INTEGER, queue)
    if (rank /= 0) twos = 99
    call MPIX_GpuGatherv(u(1, 2:3), 2, MPI_INTEGER, turned(2, 0:3:3, :), twos, back, MPI_INTEGER, 0, queue)
    call finish()
    CHECK(all(turned(1, 1:2, :) == reshape([(100 * k + 13, 100 * k + 25, k = ranks - 1, 0, -1)], [2, ranks])))
    CHECK(all(turned(2, 0:3:3, :) == merge(turned(1, 1:2, :), 0, rank == 0)))
  end subroutine sections_are_sent_in_element_order

  subroutine sections_that_do_not_fit_are_refused()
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
    call MPIX_GpuSend(square(1, :), 5, MPI_INTEGER, next, 0, queue, e)
    REFUSED(MPI_ERR_BUFFER, "MPIX_GpuSend: buf has 4 items, but the call takes 1 times 5")
    call MPIX_GpuIrecv(square(1:2, :), 7, MPI_INTEGER, next, 0, queue, requests(1), e)
    REFUSED(MPI_ERR_COUNT, "must be a multiple of 2")
    call MPIX_GpuRecv_init(square(4:1:-1, 1), 2, MPI_DOUBLE_PRECISION, next, 0, queue, requests(1), e)
    REFUSED(MPI_ERR_TYPE, "rows of 4 bytes")
    call MPIX_GpuAllgather(square, 5, MPI_INTEGER, pairs%a, 5, MPI_INTEGER, queue, e)
    REFUSED(MPI_ERR_BUFFER, "recvbuf has 4 items")
    call MPIX_GpuAllgatherv(square, 2, MPI_INTEGER, pairs%a, [(2, k = 1, ranks)], [(3, k = 1, ranks)], MPI_INTEGER, &
      queue, e)
    REFUSED(MPI_ERR_BUFFER, "takes 2 from item 3 on")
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
  end subroutine sections_that_do_not_fit_are_refused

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
    REFUSED(MPI_ERR_BUFFER, "field 0 has 48 bytes, but the halo reaches 80")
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

  ! Field 0 has 2 cells and field 1 has 6. In each, the first cell goes to the next rank's last.
  subroutine joined_halos_of_pieces()
    type(MPIX_GpuHalo) :: parts(2), joined
    HANDLE(MPI_Datatype) :: last
    integer, target, asynchronous :: short(2), long(6), both(4, 2)
    integer(MPI_ADDRESS_KIND) :: low, high
    call MPIX_GpuHalo_create_indexed(2, [next, previous], [1, 0], [0_MPI_ADDRESS_KIND], [0, 1], &
      [1_MPI_ADDRESS_KIND], MPI_INTEGER, 1, MPI_INFO_NULL, queue, parts(1))
    call MPI_Type_indexed(1, [1], [5], MPI_INTEGER, last, e)
    call MPI_Type_commit(last, e)
    call MPIX_GpuHalo_create_pieces(1, [MPIX_GpuHaloPiece(next, 0, MPI_INTEGER)], &
      1, [MPIX_GpuHaloPiece(rank=previous, field=0, type=last)], 1, MPI_INFO_NULL, queue, parts(2))
    call MPI_Type_free(last, e)
    call MPIX_GpuHalo_join(2, parts, MPI_INFO_NULL, joined)
    call MPIX_GpuHalo_free(parts(1))
    call MPIX_GpuHalo_free(parts(2))
    call MPIX_GpuHalo_query_field(joined, 1, low, high)
    CHECK(low == 0 .and. high == 24)

    short = [rank, -1]
    long = [10 + rank, -1, -1, -1, -1, -1]
    call MPIX_GpuHalo_gather(joined, [c_null_ptr, c_loc(long)])
    call finish()
    CHECK(short(2) == -1 .and. all(long(5:) == [-1, 10 + previous]))
    call MPIX_GpuHalo_gather(joined, [c_loc(short), c_loc(long)])
    call MPIX_GpuHalo_scatter(joined, [c_loc(short), c_null_ptr], MPI_SUM)
    call finish()
    CHECK(all(short == [2 * rank, previous]) .and. long(1) == 10 + rank)
    call MPIX_GpuHalo_gather(joined, both, e)
    REFUSED(MPI_ERR_BUFFER, "field 1 has 16 bytes, but the halo reaches 24")
    call MPIX_GpuHalo_free(joined)
  end subroutine joined_halos_of_pieces

  subroutine pieces_with_addresses()
    type(MPIX_GpuHalo) :: halo
    HANDLE(MPI_Datatype) :: types(2)
    integer, asynchronous :: cells(2)
    integer(MPI_ADDRESS_KIND) :: address(1)
    cells = [rank, -1]
    do k = 1, 2
      call MPI_Get_address(cells(k), address(1), e)
      call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, types(k), e)
      call MPI_Type_commit(types(k), e)
    end do
    call MPIX_GpuHalo_create_pieces(1, [MPIX_GpuHaloPiece(next, -1, types(1))], &
      1, [MPIX_GpuHaloPiece(previous, -1, types(2))], 0, MPI_INFO_NULL, queue, halo)
    call MPIX_GpuHalo_gather(halo, MPI_BOTTOM)
    call MPIX_GpuHalo_free(halo)
    call finish()
    CHECK(all(cells == [rank, previous]))
    do k = 1, 2
      call MPI_Type_free(types(k), e)
    end do
  end subroutine pieces_with_addresses

  integer function fresh()
    made = made + 1
    fresh = made
  end function fresh

  ! Completes the collectives' requests. Persistent ones must be started first.
  subroutine complete(persistent)
    logical, intent(in) :: persistent
    integer :: i
    if (persistent) call MPIX_GpuStartall(made, pending)
    call MPIX_GpuWaitall(made, pending, MPI_STATUSES_IGNORE)
    CHECK(made > 0 .and. all((pending(:made) /= MPIX_GPU_REQUEST_NULL) .eqv. persistent))
    do i = 1, merge(made, 0, persistent)
      call MPIX_GpuRequest_free(pending(i))
    end do
    made = 0
    call finish()
  end subroutine complete

#define FORM(name) MPIX_Gpu/**/name
#define QUEUE queue
#define COMPLETE finish()
  subroutine blocking_collectives()
#include "test-collectives.inc"
  end subroutine blocking_collectives

#define FORM(name) MPIX_GpuI/**/name
#define QUEUE queue, pending(fresh())
#define COMPLETE complete(.false.)
  subroutine nonblocking_collectives()
#include "test-collectives.inc"
  end subroutine nonblocking_collectives

#define FORM(name) MPIX_Gpu/**/name/**/_init
#define QUEUE queue, MPI_INFO_NULL, pending(fresh())
#define COMPLETE complete(.true.)
  subroutine persistent_collectives()
#include "test-collectives.inc"
  end subroutine persistent_collectives

  ! Each rank sends r + 1 numbers to rank r, and d numbers to its d-th neighbour.
  subroutine counted_exchanges()
    integer(MPI_COUNT_KIND), target, asynchronous :: sent(ranks), got(ranks), to(4), from(4)
    integer, asynchronous :: out(ranks * ranks + 10), in(ranks * ranks + 1), near(11), narrow(4)
    integer :: i
    sent = [(k, k = 1, ranks)]
    to = [1, 2, 3, 4]
    out = [(100 * rank + k, k = 1, size(out))]
    in = -1
    near = -1
    call MPIX_GpuAlltoallv_counted(out, sent, size(out), in, [c_loc(got)], size(in), MPI_INTEGER, queue)
    call MPIX_GpuNeighbor_alltoallv_counted(out, to, 10_MPI_COUNT_KIND, near, from, 11_MPI_COUNT_KIND, &
      MPI_INTEGER, queue)
    call finish()
    CHECK(all(got == rank + 1) .and. all(from == [2, 1, 4, 3]))
    CHECK(all(in(:sum(got) + 1) == [((100 * i + rank * (rank + 1) / 2 + k, k = 1, rank + 1), i = 0, ranks - 1), -1]))
    CHECK(all(near == [100 * previous + [2, 3], 100 * next + 1, 100 * rank + [7, 8, 9, 10, 4, 5, 6], -1]))

    call MPIX_GpuNeighbor_alltoallv_counted(out, narrow, 10, near, from, 11, MPI_INTEGER, queue, e)
    REFUSED(MPI_ERR_TYPE, "sendcounts must be of integer(MPI_COUNT_KIND)")
    call MPIX_GpuNeighbor_alltoallv_counted(out, to, 10, near, from(:3), 11, MPI_INTEGER, queue, e)
    REFUSED(MPI_ERR_ARG, "recvcounts has room for 3 of 4 counts")
    call MPIX_GpuNeighbor_alltoallv_counted(out, to(4:1:-1), 10, near, from, 11, MPI_INTEGER, queue, e)
    REFUSED(MPI_ERR_BUFFER, "sendcounts is an array section")
  end subroutine counted_exchanges

  ! Rank 0 gives 1 and the last rank gives 2, so that the sum is 3.
  subroutine half_precision_sums()
    integer(int16), parameter :: ones(2) = [int(z"3c00", int16), int(z"3f80", int16)], two = int(z"4000", int16)
    integer(int16), parameter :: threes(2) = [int(z"4200", int16), int(z"4040", int16)]
    integer(int16), asynchronous :: bits(2)
    associate (float16 => MPIX_GpuType_float16(), bfloat16 => MPIX_GpuType_bfloat16())
      CHECK(float16%MPI_VAL == MPIX_GPU_FLOAT16%MPI_VAL .and. bfloat16%MPI_VAL == MPIX_GPU_BFLOAT16%MPI_VAL)
    end associate
    bits = 0
    if (rank == ranks - 1) bits = two
    if (rank == 0) bits = ones
    call MPIX_GpuAllreduce(MPI_IN_PLACE, bits(1), 1, HALF(MPIX_GPU_FLOAT16), MPI_SUM, queue)
    call MPIX_GpuAllreduce(MPI_IN_PLACE, bits(2), 1, HALF(MPIX_GPU_BFLOAT16), MPI_SUM, queue)
    call finish()
    CHECK(all(bits == merge(threes, ones, ranks > 1)))
  end subroutine half_precision_sums

  ! The host never touches d, which is device memory on a GPU: messages to itself fill it and read it.
  subroutine device_pointers_and_their_sections()
    integer, pointer, asynchronous :: d(:, :, :)
    integer, asynchronous :: mine(6, 4, 5), got(6, 4, 5)
    integer :: theirs(6, 4, 5), wanted(6, 4, 5)
    type(c_ptr) :: memory
    type(MPIX_GpuRequest) :: requests(2)
    type(MPIX_GpuHalo) :: halo
    call MPIX_GpuAlloc_mem(4 * size(mine, kind=MPI_ADDRESS_KIND), queue, memory)
    call c_f_pointer(memory, d, shape(mine))
    mine = reshape([(1000 * rank + k, k = 1, size(mine))], shape(mine))
    theirs = mine + 1000 * (previous - rank)
    wanted = mine
    call pass(mine, d, 4 * size(mine))

    call MPIX_GpuSendrecv([memory], 6, MPI_INTEGER, next, 0, d(:, 2, 1), 6, MPI_INTEGER, previous, 0, queue, &
      MPI_STATUS_IGNORE)
    wanted(:, 2, 1) = theirs(:, 1, 1)
    call MPIX_GpuSendrecv(d(1, :, 2), 4, MPI_INTEGER, next, 0, d(6, 4:1:-1, 2), 4, MPI_INTEGER, previous, 0, queue, &
      MPI_STATUS_IGNORE)
    wanted(6, 4:1:-1, 2) = theirs(1, :, 2)
    call MPIX_GpuRecv_init(d(2:6:2, :, 3), 12, MPI_INTEGER, previous, 1, queue, requests(1))
    call MPIX_GpuSend_init(d(1:5:2, :, 3), 12, MPI_INTEGER, next, 1, queue, requests(2))
    call MPIX_GpuMatchall(2, requests)
    call MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE)
    wanted(2:6:2, :, 3) = theirs(1:5:2, :, 3)

    call MPIX_GpuBcast(d(1, :, 4), 4, MPI_INTEGER, 0, queue)
    wanted(1, :, 4) = mine(1, :, 4) - 1000 * rank
    call MPIX_GpuAllreduce(MPI_IN_PLACE, d(2:, 1, 4), 5, MPI_INTEGER, MPI_MAX, queue)
    wanted(2:, 1, 4) = mine(2:, 1, 4) + 1000 * (ranks - 1 - rank)
    call MPIX_GpuHalo_create_grid(2, [6, 4], [4, 4], [1, 0], MPI_ORDER_FORTRAN, [1, 0], [1, 0], .false., &
      MPI_INTEGER, 1, MPI_INFO_NULL, queue, halo)
    call MPIX_GpuHalo_gather(halo, d(:, :, 5))
    wanted(1, :, 5) = theirs(5, :, 5)
    wanted(6, :, 5) = mine(2, :, 5) + 1000 * (next - rank)

    call pass(d, got, 4 * size(got))
    CHECK(e == MPI_SUCCESS .and. all(got == wanted))
    call MPIX_GpuHalo_free(halo)
    call MPIX_GpuRequest_free(requests(1))
    call MPIX_GpuRequest_free(requests(2))
    call finish()
    call MPIX_GpuFree_mem(d, queue, e)
    CHECK(e == MPI_SUCCESS)
  end subroutine device_pointers_and_their_sections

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
