! Branches, jumps and calls in regions, and the host's jumps out of data regions.
module tools
  implicit none
  private
  public :: limited, accumulate, pair, operator(+), twice, set_gain, stencil
  real(8) :: gain = 1
  real(8), private :: table(0:3) = [2, 3, 5, 7]
  !$acc declare copyin(table)
  type pair
    real(8) :: first, second
  contains
    procedure :: spread_of
  end type
  interface operator(+)
    module procedure add_pairs
  end interface
  interface twice
    module procedure twice_real, twice_integer
  end interface
contains
  subroutine set_gain(new)
    real(8), intent(in) :: new
    gain = new
  end subroutine
  elemental real(8) function limited(x, most)
    real(8), intent(in) :: x
    real(8), intent(in), optional :: most
    limited = gain * x
    if (.not. present(most)) return
    limited = min(limited, most)
  end function
  subroutine accumulate(row, n, total)
    !$acc routine vector
    integer, value :: n
    real(8), intent(in) :: row(n)
    real(8), intent(out) :: total
    integer :: i
    total = 0
    !$acc loop vector reduction(+:total)
    do i = 1, n
      total = total + row(i) * table(mod(i, 4))
    end do
  end subroutine
  pure function stencil(x) result(weights)
    real(8), intent(in) :: x
    real(8) :: weights(3)
    weights = [x, -2 * x, x + 1]
  end function
  pure type(pair) function add_pairs(a, b)
    type(pair), intent(in) :: a, b
    add_pairs = pair(a%first + b%first, a%second + b%second)
  end function
  pure real(8) function spread_of(this)
    class(pair), intent(in) :: this
    spread_of = this%second - this%first
  end function
  pure real(8) function twice_real(x)
    real(8), intent(in) :: x
    twice_real = 2 * x
  end function
  pure integer function twice_integer(k)
    integer, intent(in) :: k
    twice_integer = 2 * k + 1
  end function
end module

program control
  use tools
  implicit none
  integer, parameter :: n = 60
  real(8) :: a(8, n), b(n), last, moments(3)
  integer :: steps(n), i, j, k, round
  type(pair) :: both
  logical :: on_device
  character(9) :: scheme = 'upwind'

  a = reshape([(mod(i * 13, 17), i = 1, 8 * n)], [8, n])
  call set_gain(1.5d0)
  !$acc parallel loop private(both, k)
  rows: do j = 1, n
    call accumulate(a(:, j), 8, b(j))
    both = pair(b(j), 2d0) + pair(1d0, twice(a(1, j)))
    b(j) = both%spread_of() + sum(limited(a(2:4, j), most=9d0)) + dot_product(stencil(b(j)), a(1:3, j))
    steps(j) = twice(j)
    select case (mod(j, 7))
    case (:1)
      cycle rows
    case (2, 4:5)
      steps(j) = -1
    case default
      k = j
      do while (k /= 1)
        k = merge(k / 2, 3 * k + 1, mod(k, 2) == 0)
        steps(j) = steps(j) + 1
        if (k > 200) exit
      end do
    end select
    search: do i = 8, 1, -2
      do k = 1, i
        if (a(k, j) == 3) exit search
        if (a(k, j) == 4) cycle search
        if (a(k, j) == 5) go to 10
      end do
    end do search
    steps(j) = steps(j) * 10 + i
10  if (trim(scheme) /= 'upwind' .or. j > 50) steps(j) = 0
    steps(j) = steps(j) + len_trim(scheme) * index(scheme, 'wind') + len(scheme(2:4)) * iachar(scheme(1:1))
    if (scheme(1:2) // 'hill' == 'uphill') steps(j) = steps(j) + len(trim(scheme) // '!')
    if (j < 0) error stop 'a negative row'
  end do rows
  print *, b, steps

  !$acc kernels
  do concurrent (i = 1:8, j = 1:n:3, a(i, j) > 4)
    block
      real(8) :: halves(2)
      halves = a(i, j) / [2, 4]
      a(i, j) = limited(sum(halves))
    end block
  end do
  do i = 1, n
    last = b(i) * 2
    b(i) = last
  end do
  !$acc end kernels
  print *, sum(a), last, i

  steps = 0
  !$acc parallel loop
  do j = 1, n
    !$acc atomic update
    steps(mod(j, 3) + 1) = steps(mod(j, 3) + 1) + j
    !$acc atomic capture
    k = steps(4)
    steps(4) = max(steps(4), j)
    !$acc end atomic
  end do
  print *, steps(:4)

  moments = 1
  !$acc parallel loop reduction(+:moments, steps)
  do j = 1, n
    moments = moments + [1, j, j * j]
    steps(mod(7 * j, 20) + 1) = steps(mod(7 * j, 20) + 1) + j
  end do
  print *, moments, steps(:20)

  do round = 1, 4
    on_device = round /= 2
    !$acc data copy(b) if(on_device)
    !$acc serial loop if(on_device)
    do i = 2, n
      b(i) = b(i - 1) / 2 + round
    end do
    if (round == 1) cycle
    if (round == 3) exit
    !$acc end data
  end do
  call with_declare(b)
  print *, sum(b)

  ! No data region: the arrays stay on the device, except where the host looks.
  do round = 1, 6
    call smooth(b)
    if (round == 3) b(7) = 100
    if (b(8) > 1d6) exit
  end do
  print *, b(5:9)
contains
  subroutine with_declare(x)
    real(8) :: x(:), copy(size(x))
    !$acc declare copy(x) create(copy)
    !$acc kernels present(x, copy)
    copy = x + n
    x = copy(size(x):1:-1)
    !$acc end kernels
    if (n > 3) return
    print *, 'not reached'
  end subroutine
  subroutine smooth(x)
    real(8) :: x(:)
    !$acc kernels
    x(2:n - 1) = (x(:n - 2) + x(3:)) / 2
    !$acc end kernels
  end subroutine
end program
