! The Fortran module of the MPIX_Gpu calls, for use with mpi_f08 or mpi. generate.py makes most
! interfaces from mpix_gpu.h, and this file has those that cannot be BIND(C).
module mpix_gpu
  use, intrinsic :: iso_c_binding, only: c_char, c_f_pointer, c_int, c_int64_t, c_intptr_t, &
    c_ptr, c_size_t
  use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Info, MPI_Op, MPI_Request, MPI_Status
  implicit none (type, external)
  private

  integer, parameter, public :: MPIX_GPU_STREAM_HOST = 0, MPIX_GPU_STREAM_CUDA = 1, &
    MPIX_GPU_STREAM_HIP = 2

  ! Each has the bits of its handle in C.
  type, bind(c), public :: MPIX_GpuQueue
    integer(c_intptr_t) :: MPIX_VAL = 0
  end type MPIX_GpuQueue
  type, bind(c), public :: MPIX_GpuRequest
    integer(c_intptr_t) :: MPIX_VAL = 0
  end type MPIX_GpuRequest
  type, bind(c), public :: MPIX_GpuHalo
    integer(c_intptr_t) :: MPIX_VAL = 0
  end type MPIX_GpuHalo
  type, bind(c), public :: MPIX_GpuDeviceRequest
    integer(c_intptr_t) :: MPIX_VAL = 0
  end type MPIX_GpuDeviceRequest

  type, bind(c), public :: MPIX_GpuHaloPiece
    integer(c_int) :: rank, field
    type(MPI_Datatype) :: type
  end type MPIX_GpuHaloPiece

  ! A datatype cannot be made before MPI runs, so MPIX_GpuQueue_create sets these.
  type(MPI_Datatype), protected, public :: MPIX_GPU_FLOAT16 = MPI_Datatype(0), &
    MPIX_GPU_BFLOAT16 = MPI_Datatype(0)

  type(MPIX_GpuQueue), parameter, public :: MPIX_GPU_QUEUE_NULL = MPIX_GpuQueue(0)
  type(MPIX_GpuRequest), parameter, public :: MPIX_GPU_REQUEST_NULL = MPIX_GpuRequest(0)
  type(MPIX_GpuHalo), parameter, public :: MPIX_GPU_HALO_NULL = MPIX_GpuHalo(0)

  public :: operator(==), operator(/=), MPIX_GpuQueue_function, MPIX_GpuLast_error
  public :: MPIX_GpuQueue_test, MPIX_GpuQueue_test_mark, MPIX_GpuQueue_is_capturing
  public :: MPIX_GpuIs_matched, MPIX_GpuHalo_create_grid
  public :: MPIX_GpuType_float16, MPIX_GpuType_bfloat16

  interface operator(==)
    module procedure same_queue, same_request, same_halo
  end interface operator(==)
  interface operator(/=)
    module procedure other_queue, other_request, other_halo
  end interface operator(/=)
  interface MPIX_GpuHalo_create_grid
    module procedure create_grid_f08, create_grid_f90
  end interface MPIX_GpuHalo_create_grid
  interface MPIX_GpuHaloPiece
    module procedure piece_f90
  end interface MPIX_GpuHaloPiece

  abstract interface
    subroutine MPIX_GpuQueue_function(arg) bind(c)
      import :: c_ptr
      implicit none (type, external)
      type(c_ptr), value :: arg
    end subroutine MPIX_GpuQueue_function
  end interface

  interface
    type(c_ptr) function last_error(length) bind(c, name="mg_fortran_last_error")
      import :: c_ptr, c_size_t
      implicit none (type, external)
      integer(c_size_t), intent(out) :: length
    end function last_error
    integer(c_int) function float16() bind(c, name="mg_fortran_float16")
      import :: c_int
      implicit none (type, external)
    end function float16
    integer(c_int) function bfloat16() bind(c, name="mg_fortran_bfloat16")
      import :: c_int
      implicit none (type, external)
    end function bfloat16
  end interface

  include "interfaces.inc"

contains

  elemental logical function same_queue(a, b)
    type(MPIX_GpuQueue), intent(in) :: a, b
    same_queue = a%MPIX_VAL == b%MPIX_VAL
  end function same_queue

  elemental logical function same_request(a, b)
    type(MPIX_GpuRequest), intent(in) :: a, b
    same_request = a%MPIX_VAL == b%MPIX_VAL
  end function same_request

  elemental logical function same_halo(a, b)
    type(MPIX_GpuHalo), intent(in) :: a, b
    same_halo = a%MPIX_VAL == b%MPIX_VAL
  end function same_halo

  elemental logical function other_queue(a, b)
    type(MPIX_GpuQueue), intent(in) :: a, b
    other_queue = .not. a == b
  end function other_queue

  elemental logical function other_request(a, b)
    type(MPIX_GpuRequest), intent(in) :: a, b
    other_request = .not. a == b
  end function other_request

  elemental logical function other_halo(a, b)
    type(MPIX_GpuHalo), intent(in) :: a, b
    other_halo = .not. a == b
  end function other_halo

  function MPIX_GpuLast_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    integer(c_size_t) :: length
    type(c_ptr) :: address
    address = last_error(length)
    call c_f_pointer(address, letters, [length])
    allocate(character(length) :: message)
    message(:) = transfer(letters, message)
  end function MPIX_GpuLast_error

  type(MPI_Datatype) function MPIX_GpuType_float16()
    MPIX_GpuType_float16 = MPI_Datatype(float16())
  end function MPIX_GpuType_float16

  type(MPI_Datatype) function MPIX_GpuType_bfloat16()
    MPIX_GpuType_bfloat16 = MPI_Datatype(bfloat16())
  end function MPIX_GpuType_bfloat16

  subroutine set_half_types() bind(c, name="mg_fortran_set_half_types")
    MPIX_GPU_FLOAT16 = MPIX_GpuType_float16()
    MPIX_GPU_BFLOAT16 = MPIX_GpuType_bfloat16()
  end subroutine set_half_types

  elemental type(MPIX_GpuHaloPiece) function piece_f90(rank, field, type) result(piece)
    integer(c_int), intent(in) :: rank, field, type
    piece%rank = rank
    piece%field = field
    piece%type = MPI_Datatype(type)
  end function piece_f90

  subroutine MPIX_GpuQueue_test(queue, flag, ierror)
    type(MPIX_GpuQueue), intent(in) :: queue
    logical, intent(out) :: flag
    integer(c_int), optional, intent(out) :: ierror
    call ask(MPIX_GpuQueue_test_f08, queue, flag, ierror)
  end subroutine MPIX_GpuQueue_test

  subroutine MPIX_GpuQueue_test_mark(queue, flag, ierror)
    type(MPIX_GpuQueue), intent(in) :: queue
    logical, intent(out) :: flag
    integer(c_int), optional, intent(out) :: ierror
    call ask(MPIX_GpuQueue_test_mark_f08, queue, flag, ierror)
  end subroutine MPIX_GpuQueue_test_mark

  subroutine MPIX_GpuQueue_is_capturing(queue, flag, ierror)
    type(MPIX_GpuQueue), intent(in) :: queue
    logical, intent(out) :: flag
    integer(c_int), optional, intent(out) :: ierror
    call ask(MPIX_GpuQueue_is_capturing_f08, queue, flag, ierror)
  end subroutine MPIX_GpuQueue_is_capturing

  subroutine ask(question, queue, flag, ierror)
    procedure(MPIX_GpuQueue_test_f08) :: question
    type(MPIX_GpuQueue), intent(in) :: queue
    logical, intent(out) :: flag
    integer(c_int), optional, intent(out) :: ierror
    integer(c_int) :: answer
    answer = 0
    call question(queue, answer, ierror)
    flag = answer /= 0
  end subroutine ask

  subroutine MPIX_GpuIs_matched(request, flag, ierror)
    type(MPIX_GpuRequest), intent(in) :: request
    logical, intent(out) :: flag
    integer(c_int), optional, intent(out) :: ierror
    integer(c_int) :: answer
    answer = 0
    call MPIX_GpuIs_matched_f08(request, answer, ierror)
    flag = answer /= 0
  end subroutine MPIX_GpuIs_matched

  subroutine create_grid_f08(ndims, sizes, owned, starts, order, below, above, corners, cell, &
      nfields, info, queue, halo, ierror)
    integer(c_int), intent(in) :: ndims, order, nfields
    integer(c_int), intent(in) :: sizes(ndims), owned(ndims), starts(ndims), below(ndims), above(ndims)
    logical, intent(in) :: corners
    type(MPI_Datatype), intent(in) :: cell
    type(MPI_Info), intent(in) :: info
    type(MPIX_GpuQueue), intent(in) :: queue
    type(MPIX_GpuHalo), intent(inout) :: halo
    integer(c_int), optional, intent(out) :: ierror
    call MPIX_GpuHalo_create_grid_f08(ndims, sizes, owned, starts, order, below, above, &
      merge(1, 0, corners), cell, nfields, info, queue, halo, ierror)
  end subroutine create_grid_f08

  subroutine create_grid_f90(ndims, sizes, owned, starts, order, below, above, corners, cell, &
      nfields, info, queue, halo, ierror)
    integer(c_int), intent(in) :: ndims, order, cell, nfields, info
    integer(c_int), intent(in) :: sizes(ndims), owned(ndims), starts(ndims), below(ndims), above(ndims)
    logical, intent(in) :: corners
    type(MPIX_GpuQueue), intent(in) :: queue
    type(MPIX_GpuHalo), intent(inout) :: halo
    integer(c_int), optional, intent(out) :: ierror
    call MPIX_GpuHalo_create_grid_f90(ndims, sizes, owned, starts, order, below, above, &
      merge(1, 0, corners), cell, nfields, info, queue, halo, ierror)
  end subroutine create_grid_f90

end module mpix_gpu
