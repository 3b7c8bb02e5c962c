! The routines of `openacc` and `omp_lib`. The host's and the device's copies are apart.
program library
  use openacc
  use omp_lib
  use iso_c_binding
  implicit none
  real(8) :: a(100), b(10, 10)
  type(c_ptr) :: block
  character(20) :: vendor
  logical :: inside
  integer :: i

  a = 1
  b = 2
  call acc_init(acc_get_device_type())
  call acc_copyin(a)
  call acc_create_async(b(1, 1), 800, 1)
  print *, acc_is_present(a(3:9)), acc_is_present(b), acc_get_num_devices(acc_device_nvidia), omp_get_num_devices()
  !$acc parallel loop present(a, b) copyout(inside)
  do i = 1, 100
    a(i) = a(i) + i
    b(mod(i, 10) + 1, (i + 9) / 10) = 5
    inside = acc_on_device(acc_device_not_host)
  end do
  call acc_update_self(a(1:2))
  print '(3f6.1,2l2)', a(1:3), inside, acc_on_device(acc_device_not_host)
  call acc_copyout_async(b, 2)
  call acc_wait_all()

  block = acc_malloc(800_c_size_t)
  call acc_memcpy_device(block, acc_deviceptr(a), 800)
  call acc_delete_finalize(a)
  call acc_memcpy_from_device(a, block, 800_8)
  call acc_free(block)
  call acc_get_property_string(0, acc_device_current, acc_property_vendor, vendor)
  print '(2f8.1,2l2,1x,a)', sum(a), sum(b), acc_is_present(a), omp_get_wtime() > 0, trim(vendor)
end program
