! The OpenMP library.
module omp_lib_kinds
  implicit none
  integer(4), parameter :: omp_lock_kind = 4, omp_nest_lock_kind = 8, omp_sched_kind = 4
  integer(4), parameter :: omp_sched_static = 1, omp_sched_dynamic = 2, omp_sched_guided = 3, omp_sched_auto = 4
end module

module omp_lib
  use omp_lib_kinds
  use iso_c_binding, only: c_ptr
  implicit none
  private :: c_ptr
  integer(4), parameter :: openmp_version = 201511

  abstract interface
    pure integer(4) function omp_gives_number() bind(c)
    end function
    pure logical(4) function omp_gives_truth() bind(c)
    end function
    real(8) function omp_gives_seconds() bind(c)
    end function
    subroutine omp_takes_number(number) bind(c)
      integer(4), value :: number
    end subroutine
    subroutine omp_takes_truth(truth) bind(c)
      logical(4), value :: truth
    end subroutine
    subroutine omp_takes_lock(lock) bind(c)
      type(*) :: lock
    end subroutine
  end interface
  procedure(omp_gives_number), bind(c) :: omp_get_num_threads, omp_get_max_threads, omp_get_thread_limit
  procedure(omp_gives_number), bind(c) :: omp_get_thread_num, omp_get_num_procs, omp_get_level
  procedure(omp_gives_number), bind(c) :: omp_get_active_level, omp_get_max_active_levels, omp_get_num_teams
  procedure(omp_gives_number), bind(c) :: omp_get_max_teams, omp_get_team_num, omp_get_num_devices
  procedure(omp_gives_number), bind(c) :: omp_get_initial_device, omp_get_device_num, omp_get_default_device
  procedure(omp_gives_truth), bind(c) :: omp_in_parallel, omp_in_final, omp_get_dynamic
  procedure(omp_gives_truth), bind(c) :: omp_get_nested, omp_is_initial_device
  procedure(omp_gives_seconds), bind(c) :: omp_get_wtime, omp_get_wtick
  procedure(omp_takes_number), bind(c) :: omp_set_num_threads, omp_set_max_active_levels, omp_set_num_teams
  procedure(omp_takes_number), bind(c) :: omp_set_teams_thread_limit, omp_set_default_device
  procedure(omp_takes_truth), bind(c) :: omp_set_dynamic, omp_set_nested
  procedure(omp_takes_lock), bind(c) :: omp_init_lock, omp_destroy_lock, omp_set_lock
  procedure(omp_takes_lock), bind(c) :: omp_unset_lock, omp_init_nest_lock, omp_destroy_nest_lock
  procedure(omp_takes_lock), bind(c) :: omp_set_nest_lock, omp_unset_nest_lock

  interface
    logical(4) function omp_test_lock(lock) bind(c)
      type(*) :: lock
    end function
    subroutine omp_set_schedule(kind, chunk) bind(c)
      integer(4), value :: kind, chunk
    end subroutine
    type(c_ptr) function omp_target_alloc(bytes, device) bind(c)
      import
      integer(8), value :: bytes
      integer(4), value :: device
    end function
    subroutine omp_target_free(memory, device) bind(c)
      import
      type(c_ptr), value :: memory
      integer(4), value :: device
    end subroutine
    integer(4) function omp_target_is_present(host, device) bind(c)
      import
      type(c_ptr), value :: host
      integer(4), value :: device
    end function
    type(c_ptr) function omp_get_mapped_ptr(host, device) bind(c)
      import
      type(c_ptr), value :: host
      integer(4), value :: device
    end function
    integer(4) function omp_target_memcpy(to, from, bytes, to_offset, from_offset, to_device, from_device) bind(c)
      import
      type(c_ptr), value :: to, from
      integer(8), value :: bytes, to_offset, from_offset
      integer(4), value :: to_device, from_device
    end function
  end interface
end module
