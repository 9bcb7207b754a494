! Every collective, in one of its three forms. test.F90 defines the macros, and includes this for each.
  equal_blocks: block
    integer, asynchronous :: mine, from_root, dealt, out(ranks), in(ranks, 3)
    integer :: all_ranks(ranks)
    all_ranks = [(k, k = 0, ranks - 1)]
    mine = rank
    from_root = rank
    out = 100 * rank + all_ranks
    in(rank + 1, 2) = rank
    call FORM(Barrier)(QUEUE)
    call FORM(Bcast)(from_root, 1, MPI_INTEGER, ranks - 1, QUEUE)
    call FORM(Gather)(mine, 1, MPI_INTEGER, in(:, 1), 1, MPI_INTEGER, 0, QUEUE)
    call FORM(Scatter)(out, 1, MPI_INTEGER, dealt, 1, MPI_INTEGER, ranks - 1, QUEUE)
    call FORM(Allgather)(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in(:, 2), 1, MPI_INTEGER, QUEUE)
    call FORM(Alltoall)(out, 1, MPI_INTEGER, in(:, 3), 1, MPI_INTEGER, QUEUE)
    call COMPLETE
    CHECK(from_root == ranks - 1 .and. dealt == 100 * (ranks - 1) + rank)
    CHECK(rank /= 0 .or. all(in(:, 1) == all_ranks))
    CHECK(all(in(:, 2) == all_ranks) .and. all(in(:, 3) == 100 * all_ranks + rank))
  end block equal_blocks

  ! Each reverses the ranks' order, in both kinds of integer.
  collectives_with_counts: block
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
    call FORM(Gatherv)(mine, 1, MPI_INTEGER, in(:, 1), ones, back, MPI_INTEGER, 0, QUEUE)
    call FORM(Gatherv)(mine, one, MPI_INTEGER, in(:, 2), big_ones, big_back, MPI_INTEGER, 0, QUEUE)
    call FORM(Allgatherv)(mine, 1, MPI_INTEGER, in(:, 3), ones, back, MPI_INTEGER, QUEUE)
    call FORM(Allgatherv)(mine, one, MPI_INTEGER, in(:, 4), big_ones, big_back, MPI_INTEGER, QUEUE)
    call FORM(Scatterv)(out, ones, back, MPI_INTEGER, dealt(1), 1, MPI_INTEGER, 0, QUEUE)
    call FORM(Scatterv)(out, big_ones, big_back, MPI_INTEGER, dealt(2), one, MPI_INTEGER, 0, QUEUE)
    call FORM(Alltoallv)(out, ones, back, MPI_INTEGER, in(:, 5), ones, back, MPI_INTEGER, QUEUE)
    call FORM(Alltoallv)(out, big_ones, big_back, MPI_INTEGER, in(:, 6), big_ones, big_back, MPI_INTEGER, QUEUE)
    call COMPLETE
    CHECK(rank /= 0 .or. all(in(:, 1:2) == spread(back, 2, 2)))
    CHECK(all(in(:, 3:4) == spread(back, 2, 2)) .and. all(dealt == rank))
    CHECK(all(in(:, 5:6) == spread(100 * back + rank, 2, 2)))
  end block collectives_with_counts

  collectives_with_types_and_prefixes: block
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
    call FORM(Alltoallw)(out, ones, bytes, types, in(:, 1), ones, bytes, types, QUEUE)
    call FORM(Alltoallw)(out, big_ones, big_bytes, types, in(:, 2), big_ones, big_bytes, types, QUEUE)
    call FORM(Alltoallw)(MPI_IN_PLACE, ones, bytes, types(1:0), in(:, 3), ones, bytes, types, QUEUE)
    call FORM(Scan)(mine, sums(1), 1, MPI_INTEGER, MPI_SUM, QUEUE)
    call FORM(Exscan)(mine, sums(2), 1, MPI_INTEGER, MPI_SUM, QUEUE)
    call FORM(Reduce_scatter)(out, sums(3), ones, MPI_INTEGER, MPI_MIN, QUEUE)
    call FORM(Reduce_scatter)(out, sums(4), big_ones, MPI_INTEGER, MPI_MIN, QUEUE)
    call COMPLETE
    CHECK(all(in == spread(100 * back + rank, 2, 3)))
    CHECK(sums(1) == mine * (mine + 1) / 2 .and. sums(2) == sums(1) - mine)
    CHECK(all(sums(3:4) == back(rank + 1)))
  end block collectives_with_types_and_prefixes

  ! In the ring's second dimension, each rank is its own neighbour.
  neighbour_collectives: block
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
    call FORM(Neighbor_allgather)(mine, 1, MPI_INTEGER, in(:, 1), 1, MPI_INTEGER, QUEUE)
    call FORM(Neighbor_allgatherv)(mine, 1, MPI_INTEGER, in(:, 2), ones, places, MPI_INTEGER, QUEUE)
    call FORM(Neighbor_alltoall)(out, 1, MPI_INTEGER, in(:, 3), 1, MPI_INTEGER, QUEUE)
    call FORM(Neighbor_alltoallv)(out, ones, places, MPI_INTEGER, in(:, 4), ones, places, MPI_INTEGER, QUEUE)
    call FORM(Neighbor_alltoallw)(out, ones, bytes, types, in(:, 5), ones, bytes, types, QUEUE)
    call FORM(Neighbor_alltoallw)(out, big_ones, bytes, types, in(:, 6), big_ones, bytes, types, QUEUE)
    call COMPLETE
    CHECK(all(in(:, 1:2) == spread(sources, 2, 2)))
    CHECK(all(in(:, 3:6) == spread(10 * sources + [1, 0, 3, 2], 2, 4)))
  end block neighbour_collectives

  reductions: block
    real(real64), asynchronous :: largest(2)
    complex, asynchronous :: z
    logical, asynchronous :: last, any_last
    integer, asynchronous :: parts(ranks), part
    largest = [real(real64) :: mod(rank + 1, ranks), rank]
    z = cmplx(1, rank)
    last = rank == ranks - 1
    parts = [(k, k = 1, ranks)]
    call FORM(Allreduce)(MPI_IN_PLACE, largest, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, QUEUE)
    call FORM(Allreduce)(MPI_IN_PLACE, z, 1, MPI_COMPLEX, MPI_SUM, QUEUE)
    call FORM(Reduce)(last, any_last, 1, MPI_LOGICAL, MPI_LOR, 0, QUEUE)
    call FORM(Reduce_scatter_block)(parts, part, 1, MPI_INTEGER, MPI_SUM, QUEUE)
    call COMPLETE
    CHECK(all(nint(largest) == [ranks - 1, modulo(ranks - 2, ranks)]))
    CHECK(nint(z%re) == ranks .and. nint(z%im) == ranks * (ranks - 1) / 2)
    CHECK(part == ranks * (rank + 1) .and. (rank /= 0 .or. any_last))
  end block reductions

#undef FORM
#undef QUEUE
#undef COMPLETE
