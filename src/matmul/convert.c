// Conversion between types.
#include "backend/batch.h"
#include "backend/entries.h"

static pumice_status convert_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                   status_sink statuses) {
    (void)call, (void)statuses;
    return map_entries(ctx, &(entry_source){chunk[0]}, chunk[1], false);
}

pumice_status pumice_convert(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    TRY(check_shape(ctx, "the destination", to, to.type, from.rows, from.columns, from.batch));
    if (from.type == PUMICE_INT32 || to.type == PUMICE_INT32 ||
        (is_complex_type(from.type) && !is_complex_type(to.type)))
        return fail(ctx, PUMICE_BAD_TYPE, "%s cannot be converted to %s", pumice_type_name(from.type),
                    pumice_type_name(to.type));
    batch_call call = {.operands = {{"the source", from, INPUT}, {"the destination", to, OUTPUT}},
                       .device = ctx->device,
                       .run = convert_chunk};
    return run_batch(ctx, &call);
}
