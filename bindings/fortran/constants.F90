! Tells C the addresses of MPI_IN_PLACE and the like, which MPI recognises by their address. It is
! compiled once for mpi_f08 and once for mpi, which may each have their own.
subroutine TELL() bind(c)
  use, intrinsic :: iso_c_binding, only: c_int
  use MPI_MODULE, only: MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE, MPI_STATUS_SIZE
  implicit none (type, external)
  interface
    subroutine mg_fortran_note(bottom, in_place, status, statuses, status_size) bind(c)
      import :: c_int
      implicit none (type, external)
      type(*), dimension(..), intent(in), target :: bottom, in_place, status, statuses
      integer(c_int), value :: status_size
    end subroutine mg_fortran_note
  end interface
  call mg_fortran_note(MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE, MPI_STATUS_SIZE)
end subroutine TELL
