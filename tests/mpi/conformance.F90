! Every collective from Fortran, through mpif.h, the module mpi or the module mpi_f08. Makes 30 calls.
#ifdef WITH_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

! Open MPI 4 has persistent collectives as an extension.
#ifdef WITH_EXTENSIONS
#define ALLREDUCE_INIT MPIX_Allreduce_init
#else
#define ALLREDUCE_INIT MPI_Allreduce_init
#endif

module checks
#if defined(WITH_F08)
  use mpi_f08
#ifdef WITH_EXTENSIONS
  use mpi_f08_ext
#endif
#elif defined(WITH_MODULE)
  use mpi
#endif
  implicit none
#ifdef WITH_HEADER
  include 'mpif.h'
#endif
  integer :: rank, ranks
  integer :: error = -1
  HANDLE(MPI_Comm) :: comm

contains

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition .or. error /= MPI_SUCCESS) then
      print *, 'rank', rank, ': ', what, ' went wrong; error', error
      call MPI_Abort(MPI_COMM_WORLD, 1, error)
    end if
    error = -1
  end subroutine

  ! Does not commute.
#ifdef WITH_F08
  subroutine keep_left(left_address, right_address, count, datatype)
    use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
    type(c_ptr), value :: left_address, right_address
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    call c_f_pointer(left_address, left, [count])
    call c_f_pointer(right_address, right, [count])
#else
  subroutine keep_left(left, right, count, datatype)
    integer :: count, datatype, left(count), right(count)
#endif
    if (datatype == MPI_INTEGER) right = left
  end subroutine

  subroutine check_movement()
    integer :: r, one(1), spaced(3), row(ranks), other(ranks), ones(ranks), up(ranks), down(ranks)
    HANDLE(MPI_Datatype) :: strided
    ones = 1
    up = [(r, r = 0, ranks - 1)]
    down = ranks - 1 - up

    call MPI_Barrier(comm, error)
    call expect(.true., 'barrier')
    call MPI_Type_vector(2, 1, 2, MPI_INTEGER, strided, error)
    call MPI_Type_commit(strided, error)
    spaced = rank
    call MPI_Bcast(spaced, 1, strided, 1, comm, error)
    call expect(all(spaced == [1, rank, 1]), 'bcast')
    call MPI_Type_free(strided, error)

    one = rank
    call MPI_Gather(one, 1, MPI_INTEGER, row, 1, MPI_INTEGER, 1, comm, error)
    call expect(rank /= 1 .or. all(row == up), 'gather')
    call MPI_Gatherv(one, 1, MPI_INTEGER, row, ones, down, MPI_INTEGER, 1, comm, error)
    call expect(rank /= 1 .or. all(row == down), 'gatherv')
    call MPI_Allgatherv(one, 1, MPI_INTEGER, row, ones, down, MPI_INTEGER, comm, error)
    call expect(all(row == down), 'allgatherv')
    row = rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, row, 1, MPI_INTEGER, comm, error)
    call expect(all(row == up), 'allgather in place')

    row = up + 10 * rank
    call MPI_Scatterv(row, ones, down, MPI_INTEGER, one, 1, MPI_INTEGER, 1, comm, error)
    call expect(one(1) == 10 + down(rank + 1), 'scatterv')
    if (rank == 0) then
      call MPI_Scatter(row, 1, MPI_INTEGER, MPI_IN_PLACE, 1, MPI_INTEGER, 0, comm, error)
    else
      call MPI_Scatter(row, 1, MPI_INTEGER, one, 1, MPI_INTEGER, 0, comm, error)
    end if
    call expect(rank == 0 .or. one(1) == rank, 'scatter in place')
    call MPI_Alltoall(row, 1, MPI_INTEGER, other, 1, MPI_INTEGER, comm, error)
    call expect(all(other == rank + 10 * up), 'alltoall')
    call MPI_Alltoallv(row, ones, up, MPI_INTEGER, other, ones, down, MPI_INTEGER, comm, error)
    call expect(all(other == rank + 10 * down), 'alltoallv')
  end subroutine

  subroutine check_reductions()
    integer :: r, total, one(1), result(1), row(ranks), ones(ranks)
    total = ranks * (ranks + 1) / 2
    one = rank + 1
    call MPI_Reduce(one, result, 1, MPI_INTEGER, MPI_SUM, 1, comm, error)
    call expect(rank /= 1 .or. result(1) == total, 'reduce')
    call MPI_Scan(one, result, 1, MPI_INTEGER, MPI_SUM, comm, error)
    call expect(result(1) == (rank + 1) * (rank + 2) / 2, 'scan')
    call MPI_Exscan(one, result, 1, MPI_INTEGER, MPI_SUM, comm, error)
    call expect(rank == 0 .or. result(1) == rank * (rank + 1) / 2, 'exscan')

    row = [(r * (rank + 1), r = 1, ranks)]
    ones = 1
    call MPI_Reduce_scatter(row, result, ones, MPI_INTEGER, MPI_SUM, comm, error)
    call expect(result(1) == (rank + 1) * total, 'reduce_scatter')
    call MPI_Reduce_scatter_block(MPI_IN_PLACE, row, 1, MPI_INTEGER, MPI_SUM, comm, error)
    call expect(row(1) == (rank + 1) * total, 'reduce_scatter_block in place')
  end subroutine

  subroutine check_types_and_operators()
    double precision :: doubles(2)
    complex :: complexes(1)
    logical :: flags(2)
    integer :: integers(2)
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Datatype) :: precise

    doubles = [rank, -rank]
    call MPI_Allreduce(MPI_IN_PLACE, doubles, 2, MPI_DOUBLE_PRECISION, MPI_MAX, comm, error)
    call expect(all(doubles == [ranks - 1, 0]), 'max')
    call MPI_Type_create_f90_real(15, MPI_UNDEFINED, precise, error)
    doubles = 0.5d0
    call MPI_Allreduce(MPI_IN_PLACE, doubles, 2, precise, MPI_SUM, comm, error)
    call expect(all(doubles == 0.5d0 * ranks), 'sum of a selected kind')
    doubles = [min(rank, 1), rank]
    call MPI_Allreduce(MPI_IN_PLACE, doubles, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, comm, error)
    call expect(all(doubles == 1), 'maxloc')
    integers = [-min(rank, 1), rank]
    call MPI_Allreduce(MPI_IN_PLACE, integers, 1, MPI_2INTEGER, MPI_MINLOC, comm, error)
    call expect(all(integers == [-1, 1]), 'minloc')
    complexes = (1, 2)
    call MPI_Allreduce(MPI_IN_PLACE, complexes, 1, MPI_COMPLEX, MPI_SUM, comm, error)
    call expect(complexes(1) == ranks * (1, 2), 'complex sum')
    flags = [.true., rank /= 1]
    call MPI_Allreduce(MPI_IN_PLACE, flags, 2, MPI_LOGICAL, MPI_LAND, comm, error)
    call expect(flags(1) .and. .not. flags(2), 'and')

    call MPI_Op_create(keep_left, .false., op, error)
    integers = rank + 5
    call MPI_Allreduce(MPI_IN_PLACE, integers, 2, MPI_INTEGER, op, comm, error)
    call expect(all(integers == 5), 'a user operator')
    call MPI_Op_free(op, error)
  end subroutine

  subroutine check_requests()
    integer, volatile :: sums(4), row(ranks), other(ranks), word(1)
    integer :: r, turn, index, done, indices(2), ones(ranks), bytes(ranks)
    logical :: flag
    HANDLE(MPI_Request) :: requests(2)
    HANDLE(MPI_Datatype) :: types(ranks)
    HANDLE(MPI_Comm) :: half

    sums = 1
    call MPI_Iallreduce(MPI_IN_PLACE, sums(1), 1, MPI_INTEGER, MPI_SUM, comm, requests(1), error)
    call MPI_Ibarrier(comm, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call expect(sums(1) == ranks .and. requests(2) == MPI_REQUEST_NULL, 'waitall')

    call MPI_Iallreduce(MPI_IN_PLACE, sums(2), 1, MPI_INTEGER, MPI_SUM, comm, requests(2), error)
    call MPI_Irecv(word, 1, MPI_INTEGER, rank, 0, comm, requests(1), error)
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE, error)
    call expect(sums(2) == ranks .and. requests(2) == MPI_REQUEST_NULL, 'waitany')
    call MPI_Iallreduce(MPI_IN_PLACE, sums(3), 1, MPI_INTEGER, MPI_SUM, comm, requests(2), error)
    call MPI_Waitsome(2, requests, done, indices, MPI_STATUSES_IGNORE, error)
    call expect(sums(3) == ranks .and. done == 1, 'waitsome')
    call MPI_Send(sums(3), 1, MPI_INTEGER, rank, 0, comm, error)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)

    row = [(r + 10 * rank, r = 0, ranks - 1)]
    ones = 1
    bytes = [(4 * r, r = 0, ranks - 1)]
    types = MPI_INTEGER
    call MPI_Alltoallw(row, ones, bytes, types, other, ones, bytes, types, comm, error)
    call expect(all(other == [(rank + 10 * r, r = 0, ranks - 1)]), 'alltoallw')

    call MPI_Comm_split(comm, mod(rank, 2), 0, half, error)
    call ALLREDUCE_INIT(MPI_IN_PLACE, sums(4), 1, MPI_INTEGER, MPI_SUM, half, MPI_INFO_NULL, requests(1), error)
    do turn = 1, 3
      sums(4) = turn
      call MPI_Start(requests(1), error)
      flag = .false.
      do while (.not. flag)
        call MPI_Test(requests(1), flag, MPI_STATUS_IGNORE, error)
      end do
      call expect(sums(4) == turn * ranks / 2, 'a persistent call')
    end do
    call MPI_Request_free(requests(1), error)
    call MPI_Comm_free(half, error)
  end subroutine
end module

program conformance
  use checks
  implicit none
  call MPI_Init(error)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Comm_rank(comm, rank, error)
  call MPI_Comm_size(comm, ranks, error)
  call check_movement()
  call check_reductions()
  call check_types_and_operators()
  call check_requests()
  call MPI_Comm_free(comm, error)
  call expect(comm == MPI_COMM_NULL, 'comm_free')
#ifdef WITH_F08
  call MPI_Finalize()
#else
  call MPI_Finalize(error)
#endif
end program
