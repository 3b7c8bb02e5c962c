! Texts that the device picks from an array, wherever a text may stand.
module species
  implicit none
  character(8) :: names(0:3) = [character(8) :: 'water', 'ice', 'graupel', ' snow']
contains
  pure integer function weight(name)
    !$acc routine seq
    character(*), intent(in) :: name
    select case (trim(adjustl(name)))
    case ('ice', 'snow'); weight = 10
    case ('water');       weight = 20
    case default;         weight = len_trim(name) + iachar(name(1:1))
    end select
  end function

  ! The subscript changes during the call, and the dummy stays what it was.
  subroutine advance(name, k, found)
    !$acc routine seq
    character(*), intent(in) :: name
    integer, intent(inout) :: k
    integer, intent(out) :: found
    k = mod(k + 1, 4)
    found = weight(name) + 1000 * k
  end subroutine
end module

program texts
  use species
  implicit none
  character(4) :: phases(3) = ['ice ', 'rain', 'wate']
  character(5) :: code = 'xiwgx'
  integer :: i, k, found, a(12), b(12), c(12), d(12)
  do i = 1, 2
    call fill
    print '(12i6)', a, b, c, d
    names(1) = 'hail'
  end do
contains
  subroutine fill
    integer :: j
    !$acc parallel loop copyout(a, b, c, d) private(k, found)
    do j = 1, 12
      k = mod(j, 4)
      a(j) = weight(names(k)) + 100 * weight(name=phases(mod(j, 3) + 1)) + weight(names(2))
      b(j) = index(names(k), code(mod(j, 5) + 1:mod(j, 5) + 1)) + 10 * len_trim(trim(names(k)) // phases(1 + j / 5))
      if (names(k)(1:4) == phases(mod(j, 3) + 1)) b(j) = -b(j)
      select case (names(k))
      case ('ice');            c(j) = 1
      case ('graupel', 'hail'); c(j) = 2
      case default;            c(j) = 3
      end select
      call advance(names(k), k, found)
      d(j) = found
    end do
  end subroutine
end program
