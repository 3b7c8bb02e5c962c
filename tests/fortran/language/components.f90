! Arrays of records with allocatable and pointer components, picked by a region's own loops; and
! what a region prints.
module fields
  implicit none
  type field
    character(len=5) :: name
    real(8), allocatable :: cells(:, :)
    integer :: weight
    real, pointer :: edge(:) => null()
  end type
contains
  subroutine blend(q)
    type(field), intent(inout) :: q(:)
    integer :: i, j, k
    !$acc parallel loop collapse(2)
    do j = 1, 6
      do i = 1, 9
        do k = 2, size(q)
          q(k)%cells(i, j) = q(k)%cells(i, j) + q(k - 1)%cells(i, j) * q(k)%weight
        end do
      end do
    end do
  end subroutine
end module

program components
  use fields
  implicit none
  type(field), allocatable :: q(:)
  real, target :: edges(12, 4)
  real(8) :: sizes(4)
  character(len=8) :: scheme = 'upwind'
  integer :: i, k
  integer, parameter :: turn(2, 0:3) = reshape([(i, i = 1, size(turn))], shape(turn))
  allocate(q(0:3))
  edges = reshape([(i, i = 1, size(edges))], shape(edges))
  do k = 0, 3
    allocate(q(k)%cells(-k:9 + k, 0:6))
    q(k)%cells = reshape([(mod(i * 7, 11 + k), i = 1, size(q(k)%cells))], shape(q(k)%cells))
    q(k)%weight = k + 1
    q(k)%edge => edges(1:12:k + 1, k + 1)
  end do
  call blend(q)
  do k = 0, 3
    !$acc enter data copyin(q(k)%cells)
  end do
  call blend(q(1:3))
  print *, 'before'
  !$acc parallel loop copyin(edges)
  do k = 0, 3
    select case (trim(scheme))
    case ('central', 'upwind')
      q(k)%cells(lbound(q(k)%cells, 1), :) = q(k)%edge(2) + turn(2, k)
    case default
      stop
    end select
    sizes(k + 1) = norm2(q(k)%cells(:, 3))
    print *, 'it''s', ' 100%', k, k > 1, sizes(k + 1), -1d-3**k, 'then', [0., 0.5, 1e8, 1e9] * k
    if (k == 2) write (*, *) int(k, 8), 1d16, 1d17, 1 / (sizes(3) - sizes(3))
  end do
  print *, 'after'
  do k = 0, 3
    !$acc exit data copyout(q(k)%cells)
    print *, sum(q(k)%cells)
  end do
end program
