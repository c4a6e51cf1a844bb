// pumice select.
#include <err.h>

#include "cli/run.h"

static int run_select(const arguments *given) {
    if (!option_text(given, "rank"))
        errx(EXIT_BAD_INPUT, "select needs -k");
    pumice_select_options options = {option_text(given, "magnitude") != NULL,
                                     option_text(given, "approximate") != NULL};
    array x = read_array(given->files[0]);
    pumice_matrix all = x.view;
    bool is_vector = all.columns == 1;
    array result = vectors_like(&x, pumice_real_type(all.type), is_vector ? 1 : all.rows);
    const char *path = output_path(given, "output", &result);
    shell_run run;
    begin_run(&run, given, &x, 0);
    pumice_status status = PUMICE_OK;
    for (int64_t member = 0; member < all.batch && status == PUMICE_OK; member++) {
        pumice_matrix rows = pumice_members(all, member, 1);
        if (!is_vector)
            rows = (pumice_matrix){rows.data, all.type,          PUMICE_CPU, all.columns,   1,
                                   all.rows,  all.column_stride, 1,          all.row_stride};
        pumice_matrix found =
            pumice_row_major(pumice_members(result.view, member, 1).data, result.view.type, 1, 1, rows.batch);
        status = pumice_select(run.ctx, rows, option_count(given, "rank", 0), found, &options);
    }
    end_call(&run, status);
    return finish_with_array(&run, "values", &result, path);
}

const command select_command = {"select",
                                "X",
                                "The K-th smallest entry of a vector, or of each row of a matrix",
                                1,
                                1,
                                run_select,
                                {
                                    {"rank", 'k', "K", "the place in ascending order, from 0"},
                                    {"magnitude", 0, NULL, "of the entries' absolute values"},
                                    {"approximate", 0, NULL, "only sample a long row"},
                                    OUTPUT_OPTION,
                                    DEVICE_OPTION,
                                    JSON_OPTION,
                                }};
