! Kinds, operators and the exact intrinsics give the serial build's bits.
program numbers
  use, intrinsic :: iso_fortran_env, only: int8, int64
  implicit none
  integer, parameter :: n = 24, wp = selected_real_kind(12), short = selected_int_kind(4)
  real(wp), parameter :: third = 1 / 3.0_wp, pi = 4 * atan(1.0_wp)
  real(wp) :: x(n), reals(16, n)
  real :: singles(3, n)
  complex(wp) :: z(n), complexes(7, n), total, turn
  integer :: k(n), integers(24, n), i, bits
  integer(int64) :: longs(2, n)
  logical(1) :: truths(3, n)
  logical :: even, all_small

  x = [((i - 11.5_wp) * 1.37_wp, i = 1, n)]
  k = [(i * i * 37 - 5000, i = 1, n)]
  z = cmplx(x, 2 - x / 3, wp)
  total = 0
  turn = (0.6_wp, 0.8_wp)
  bits = 0
  even = .true.
  all_small = .true.
  !$acc parallel loop reduction(+:total) reduction(ieor:bits) reduction(.and.:all_small)
  do i = 1, n
    reals(:, i) = [x(i)**2, x(i)**5, x(i)**(-3), x(i)**(i / 4), -x(i)**2 * third, sqrt(abs(x(i))), &
                   mod(x(i), pi), modulo(x(i), pi), sign(2.0_wp, x(i)), dim(x(i), 1.0_wp), aint(x(i)), anint(x(i)), &
                   max(x(i), 0.5_wp, -x(i)), merge(x(i), huge(x), k(i) > 0), dble(k(i)) / 7, epsilon(x) * i]
    singles(:, i) = [real(x(i)) / 3, 0.1 * i + 2**i, sngl(x(i) * 0.1)]
    complexes(:, i) = [z(i) * turn, z(i) / turn, conjg(z(i)) + x(i), z(i)**2, -z(i) * 3, cmplx(aimag(z(i)), z(i)%re, wp), 1 / z(i)]
    integers(:, i) = [k(i) / 7, mod(k(i), 7), modulo(k(i), 7), nint(x(i)), floor(x(i)), ceiling(x(i)), int(x(i)), &
                      iand(k(i), 255), ior(k(i), i), ieor(k(i), -1), not(i), ishft(k(i), i - 12), ishftc(k(i), i), &
                      ibits(k(i), 3, 9), ibset(i, 20), ibclr(k(i), 2), popcnt(k(i)), leadz(i), trailz(k(i)), shifta(k(i), 3), &
                      (-2)**mod(i, 9), isign(i, k(i)), int(int(i, int8) * 2_short), transfer(real(i), 0)]
    call mvbits(k(i), 2, 5, integers(1, i), 9)
    longs(:, i) = [int(k(i), int64)**3, ishft(1_int64, i + 30)]
    truths(:, i) = [btest(k(i), 4), x(i) > 0 .neqv. k(i) < 0, z(i) /= turn .and. .not. i == 3]
    total = total + cmplx(i, -2 * i, wp)
    bits = ieor(bits, k(i))
    all_small = all_small .and. x(i) < 17
  end do
  !$acc serial loop reduction(.eqv.:even)
  do i = 1, n
    even = even .eqv. k(i) > 0
  end do
  print '(4z17)', reals, singles, complexes, total
  print *, integers, longs, truths, bits, even, all_small

  !$acc kernels
  reals(1, :) = sin(x) + cos(x) * exp(x / 9) + log(abs(x)) + atan2(x, 2.0_wp) + tanh(x) + abs(x)**1.3_wp + erf(x)
  reals(2, :) = abs(z) + aimag(exp(z / 9) + sqrt(z) + log(z))
  !$acc end kernels
  print '(6es14.6)', reals(1:2, :)
end program
