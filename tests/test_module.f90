! The parts of the Fortran module that the k-point example leaves out.
program test_module
  use pumice
  implicit none
  type(c_ptr) :: ctx

  call expect(pumice_context_create(ctx, PUMICE_CPU) == PUMICE_OK, 'a context')
  call sections()
  call statuses()
  call operators()
  call pumice_context_destroy(ctx)

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what // ': ' // pumice_string(pumice_context_error(ctx))
  end subroutine

  subroutine sections()
    real(c_float), target :: a(0:5, -1:3, 4), b(3, 2, 2), row(2, 3), one
    integer :: k
    a = reshape([(k, k = 1, size(a))], shape(a))
    call expect(pumice_copy(ctx, pumice_view(a(5:0:-2, 0:1, ::3)), pumice_view(b)) == PUMICE_OK, 'a section')
    call expect(all(nint(b) == nint(a(5:0:-2, 0:1, ::3))), 'its entries')
    row = 0
    call expect(pumice_copy(ctx, pumice_view(b(:, 2:2, 1)), pumice_view(row(2, :))) == PUMICE_OK, 'a row')
    call expect(all(nint(row(2, :)) == nint(b(:, 2, 1))) .and. all(nint(row(1, :)) == 0), 'only that row')
    call expect(pumice_select(ctx, pumice_view(a(:, 0, 1)), 1_c_int64_t, pumice_view(one)) == PUMICE_OK, 'a scalar')
    call expect(nint(one) == 8, 'its value')
    call expect(pumice_copy(ctx, pumice_view(a(1:0, :2, 1)), pumice_view(a(1:0, 0:, 2))) == PUMICE_OK, 'nothing')
  end subroutine

  subroutine statuses()
    complex(c_float_complex), target :: a(2, 2, 2), factor(2, 2, 2)
    integer(c_int32_t), target :: minors(1, 2)
    integer(c_int32_t) :: info(2)
    type(pumice_cholesky_options) :: options
    a = reshape([4, 2, 2, 2, 1, 2, 2, 1], shape(a))
    options%minor = pumice_vectors(pumice_view(minors))
    call expect(pumice_cholesky(ctx, pumice_view(a), pumice_view(factor), options, info) == PUMICE_OK, 'cholesky')
    call expect(all(info == [PUMICE_OK, PUMICE_NOT_POSITIVE_DEFINITE]) .and. all(minors(1, :) == [0, 2]), 'info')
    call expect(all(abs(factor(:, 1, 1) - [2, 1]) < 1e-6), 'the factor')
    call expect(pumice_inv(ctx, pumice_view(a(:, 1, 1)), pumice_none()) == PUMICE_BAD_ARGUMENT, 'an error')
    call expect(index(pumice_string(pumice_context_error(ctx)), 'square') > 0, 'its message')
    call expect(pumice_context_tune(ctx, 'chunk_bytes' // c_null_char, 1_c_int64_t) == PUMICE_OK, 'a name')
  end subroutine

  subroutine operators()
    real(c_double), target :: a(2, 2)
    type(pumice_estimate) :: estimates(2)
    type(c_ptr) :: op
    a = reshape([2, 1, 1, 2], shape(a))
    call expect(pumice_operator_create(ctx, pumice_dense_term(pumice_view(a)), op=op) == PUMICE_OK, 'an operator')
    call expect(pumice_spectral_sum(ctx, op, pumice_sum(kind=PUMICE_LOGDET, p=1), [0d0, 1d0], 2_c_int64_t, &
                                    estimates=estimates) == PUMICE_OK, 'a sum')
    call expect(all(abs(estimates%value - log([3d0, 8d0])) < 1d-14), 'its values')
    call pumice_operator_destroy(op)
  end subroutine
end program
