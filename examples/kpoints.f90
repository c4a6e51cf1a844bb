! The occupied bands of a chain of atoms whose orbitals overlap: H(k) c = E S(k) c at every k-point, in one call.
! It runs on the GPU if there is one, and compares the bands with their closed form.
program kpoints
  use pumice
  implicit none
  integer, parameter :: dp = c_double, atoms = 16, bands = atoms / 2, points = 64
  real(dp), parameter :: pi = acos(-1.0_dp), hopping = -2.7_dp, overlap = 0.1_dp
  complex(dp), allocatable, target :: h(:, :, :), s(:, :, :), states(:, :, :)
  real(dp), target :: energies(bands, points)
  real(dp) :: k(points), exact(bands, points)
  type(pumice_eigh_options) :: options
  type(c_ptr) :: ctx
  integer :: p, j

  allocate (h(atoms, atoms, points), s(atoms, atoms, points), states(atoms, bands, points))
  k = [((p - 0.5_dp) * pi / points, p = 1, points)]
  do p = 1, points
    h(:, :, p) = bloch_matrix(0.0_dp, hopping, k(p))
    s(:, :, p) = bloch_matrix(1.0_dp, overlap, k(p))
    exact(:, p) = [(folded_band(j, k(p)), j = 1, bands)]
  end do

  call check(pumice_context_create(ctx, merge(pumice_cuda(0), PUMICE_CPU, pumice_gpu_count() > 0)))
  options = pumice_eigh_options(b=pumice_view(s), range=PUMICE_INDEX_RANGE, first=0, last=bands - 1)
  call check(pumice_eigh(ctx, pumice_view(h), pumice_vectors(pumice_view(energies)), pumice_view(states), options))
  call pumice_context_destroy(ctx)

  print '(a, f12.8, a)', 'band energy for each atom:', 2 * sum(energies) / (atoms * points), ' eV'
  print '(a, es9.1, a)', 'largest error of a band:  ', maxval(abs(energies - exact)), ' eV'

contains

  ! The lower half. The bond that leaves the cell carries the phase.
  function bloch_matrix(on_site, bond, wave_number) result(a)
    real(dp), intent(in) :: on_site, bond, wave_number
    complex(dp) :: a(atoms, atoms)
    integer :: i
    a = 0
    do i = 1, atoms
      a(i, i) = on_site
      if (i < atoms) a(i + 1, i) = bond
    end do
    a(atoms, 1) = bond * exp(cmplx(0, wave_number, dp))
  end function

  ! The one band of a single atom, folded into the zone of the cell.
  real(dp) function folded_band(band, wave_number)
    integer, intent(in) :: band
    real(dp), intent(in) :: wave_number
    real(dp) :: c
    c = 2 * cos((2 * pi * (band / 2) - (-1)**band * wave_number) / atoms)
    folded_band = hopping * c / (1 + overlap * c)
  end function

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status /= PUMICE_OK) error stop pumice_string(pumice_context_error(ctx))
  end subroutine
end program
