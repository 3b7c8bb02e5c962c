! Every way to hold an array, and whole-array operations, in regions.
module holders
  implicit none
  type inner
    real(8) :: weights(3) = [1d0, 2d0, 4d0]
    integer, allocatable :: marks(:)
    character(:), allocatable :: title
    integer :: scale = 3
  end type
  type outer
    type(inner) :: parts(2)
    real(8), pointer :: view(:, :) => null()
    real(8) :: total = 0
  end type
  type particle
    real :: place(2)
    integer(2) :: kind
    real(8) :: mass
  end type
contains
  subroutine assumed(a, b, c, n, extra)
    integer, intent(in) :: n
    real(8) :: a(-1:, :), b(n, *), c(0:n - 1)
    real(8), optional :: extra(:)
    integer :: i, j
    !$acc parallel loop collapse(2) copy(b(:, 1:2))
    do j = 1, 2
      do i = lbound(a, 1), ubound(a, 1)
        a(i, j) = a(i, j) + b(i + 2, j) * c(i + 1)
        if (present(extra)) a(i, j) = a(i, j) - extra(j)
        b(i + 2, j) = i
      end do
    end do
  end subroutine
end module

program arrays
  use holders, only: assumed, box => outer, particle
  implicit none
  integer, parameter :: n = 40, m = 7, table(2, 2) = reshape([3, 1, 4, 2], [2, 2])
  real(8), target :: a(n, m), b(0:n - 1, -3:m - 4)
  real(8), allocatable :: c(:, :), d(:, :), held(:, :)
  real(8), pointer :: p(:), q(:)
  real(8) :: x(n), y(m), s, small(3, 3), scratch(4)
  integer :: i, j, order(n), place(2), counted
  logical :: mask(n, m), found
  type(box) :: box1
  type(particle) :: swarm(n)

  a = reshape([(mod(i * 37, 29), i = 1, n * m)], [n, m])
  b = a / 4
  x = a(:, 2)
  order = [(mod(7 * i, n) + 1, i = 1, n)]
  allocate (c(-2:n - 3, m), d(-2:n - 3, m), source=1d0)

  call assumed(a(1:n:2, 3:4), b, x, n)
  call assumed(a(n:1:-1, 1:7:6), b(:, 0:), x, n, a(3, 2:3) + 0)
  call show(a)
  call show(b)

  !$acc kernels
  a(2:n, :) = a(1:n - 1, :) + b(1:, :)
  b(:, -3) = b(n - 1:0:-1, -2)
  x(order) = a(:, 3)
  x = x(order) * 2
  mask = a > 20
  where (mask)
    a = -a
  elsewhere (b > 3)
    a = b
  elsewhere
    b = 0
  end where
  where (x > 30) x = cshift(x, 3)
  forall (i = 2:n - 1, j = 1:m, a(i, j) > 0) a(i, j) = a(i - 1, j) - a(i + 1, j)
  y = sum(a, dim=1) + maxval(b, 1)
  s = dot_product(x, a(:, 1)) + minval(a, mask) + product(a(1:3, 2))
  place = maxloc(a)
  counted = count(mask) + table(2, 1)
  found = any(a < -50) .and. .not. all(mask)
  small = matmul(transpose(a(1:5, 1:3)), a(3:7, 2:4))
  c = eoshift(a, -1, 9d0, 2) + spread(x, 2, m)
  !$acc end kernels
  print *, y, s, place, counted, found, small
  call show(a)
  call show(b)
  call show(c)

  !$acc data copy(c, d)
  do j = 1, 3
    !$acc kernels default(present)
    d(-1:, :) = c(:n - 4, :) / 2 + 1
    !$acc end kernels
    call move_alloc(c, held)
    call move_alloc(d, c)
    call move_alloc(held, d)
  end do
  !$acc end data
  call show(c)

  p => a(1:n - 1, 2)
  q => a(2:n, 2)
  !$acc kernels copy(a)
  q = p + q
  !$acc end kernels
  call show(a)

  allocate (box1%parts(2)%marks(5:n + 4), source=2)
  box1%view => b
  j = 2
  !$acc parallel loop reduction(+:s) private(scratch)
  do i = 1, n
    scratch = [box1%parts(j)%weights * i, 1d0]
    box1%parts(j)%marks(i + 4) = box1%parts(j)%marks(i + 4) * i + box1%parts(j)%scale
    box1%view(i - 1, 0) = sum(scratch(table(:, 1)))
    swarm(i) = particle([real(i), 0.5], 3, x(i))
    swarm(i)%place(2) = swarm(i)%place(1) * swarm(i)%kind
    box1%total = max(box1%total, x(i))
    s = s + i
  end do
  !$acc kernels
  swarm%mass = swarm%mass + swarm%place(2)
  !$acc end kernels
  print *, s, box1%total, sum(box1%parts(2)%marks), sum(swarm%mass)
  call show(b)

  associate (column => a(:, 4), scale => s / 8)
    !$acc parallel loop
    do i = 1, n
      column(i) = scale + i
    end do
  end associate
  call show(a)
contains
  subroutine show(grid)
    real(8), intent(in) :: grid(:, :)
    integer :: k
    print *, sum(reshape(grid, [size(grid)]) * [(k, k = 1, size(grid))])
  end subroutine
end program
