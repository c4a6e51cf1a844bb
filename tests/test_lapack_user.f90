! A program that knows only LAPACK. Its integers start at -1, so that one written at half its width shows.
program user
  implicit none
  double precision :: a(3, 3), b(3, 3), x(3), w(3), z(3, 2), work(24)
  integer :: pivots(3) = -1, failed(3) = -1, found = -1, info = -1, integers(15)

  a = reshape([0, 4, 0, 0, 0, 8, 2, 0, 0], [3, 3])
  x = [6, 4, 16]
  call dgesv(3, 1, a, 3, pivots, x, 3, info)
  if (info /= 0 .or. any(pivots /= [2, 3, 3]) .or. any(x /= [1, 2, 3])) error stop 'dgesv'

  a = reshape([2, 1, 0, 1, 2, 0, 0, 0, 8], [3, 3])
  b = reshape([4, 0, 0, 0, 4, 0, 0, 0, 4], [3, 3])
  info = -1
  call dsygvx(1, 'Vectors', 'Index', 'Upper', 3, a, 3, b, 3, 0d0, 0d0, 2, 3, 0d0, found, w, z, 3, work, 24, integers, &
              failed, info)
  if (info /= 0 .or. found /= 2 .or. any(failed(:2) /= 0) .or. b(3, 3) /= 2) error stop 'dsygvx'
  if (any(abs(w(:2) - [0.75d0, 2d0]) > 1d-14) .or. abs(abs(z(3, 2)) - 0.5d0) > 1d-14) error stop 'its results'
end program
