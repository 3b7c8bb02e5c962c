! A halo exchange from device memory, with the mpi_f08 module.
program ring
  use mpi_f08
  implicit none
  integer, parameter :: n = 50
  real(8) :: u(n, 0:3), total(n)
  integer :: rank, ranks, i, wrong, all
  type(MPI_Request) :: requests(2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  !$acc data copyout(u, total)
  !$acc parallel loop
  do i = 1, n
    u(i, 2) = 100 * rank + i
  end do
  !$acc host_data use_device(u, total)
  call MPI_Irecv(u(1, 0), n, MPI_DOUBLE_PRECISION, modulo(rank - 1, ranks), 0, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(u(1, 2), n, MPI_DOUBLE_PRECISION, modulo(rank + 1, ranks), 0, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  call MPI_Allreduce(u(1, 2), total, n, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  !$acc end host_data
  !$acc end data
  wrong = count([(u(i, 0) /= 100 * modulo(rank - 1, ranks) + i .or. total(i) /= 100 * (ranks - 1) + i, i = 1, n)])
  ! The library knows this constant by its address.
  all = 1
  call MPI_Allreduce(MPI_IN_PLACE, all, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  wrong = wrong + abs(all - ranks)
  call MPI_Reduce(wrong, all, 1, MPI_INTEGER, MPI_SUM, 0, MPI_COMM_WORLD)
  if (rank == 0) print '(a, i0, a)', 'a ring: ', all, ' wrong'
  call MPI_Finalize()
end program
