// The pumice program.
#include <err.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"
#include "core/compiler.h"
#include "io/input.h"
#include "pumice.h"

extern const command eig_command, schur_command;
extern const command eigh_command, svd_command, pinv_command, lstsq_command;
extern const command solve_command, cholesky_command, tri_inv_command, inv_command, slogdet_command, cond_command,
    lu_command, qr_command, matmul_command, convert_command;
extern const command logdet_command, trace_command, traceinv_command, schatten_command;
extern const command trexp_command, trlinfrac_command, eigencount_command, density_command;
extern const command select_command, ilu_command, gmres_command, cg_command, eigsh_command;
extern const command info_command;

static const command *const commands[] = {
    &eig_command,      &schur_command,    &eigh_command,    &svd_command,       &pinv_command,       &lstsq_command,
    &solve_command,    &cholesky_command, &tri_inv_command, &inv_command,       &slogdet_command,    &cond_command,
    &lu_command,       &qr_command,       &matmul_command,  &convert_command,   &logdet_command,     &trace_command,
    &traceinv_command, &schatten_command, &trexp_command,   &trlinfrac_command, &eigencount_command, &density_command,
    &select_command,   &ilu_command,      &gmres_command,   &cg_command,        &eigsh_command,      &info_command,
};

static int print_overview(FILE *file, int status) {
    fprintf(file, "Usage: pumice COMMAND FILE... [OPTIONS]\n\n");
    for (int k = 0; k < LENGTH(commands); k++)
        fprintf(file, "  %-11s %-6s %s\n", commands[k]->name, commands[k]->operands, commands[k]->summary);
    fprintf(file, "\nFiles are Matrix Market or .npy, gzipped or not; - is standard input.\n"
                  "`pumice COMMAND --help` lists the options.\n");
    return status;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2)
        return print_overview(stderr, EXIT_BAD_INPUT);
    if (strcmp(argv[1], "help") == 0 && argc > 2) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_overview(stdout, EXIT_SUCCESS);
    if (strcmp(argv[1], "--version") == 0)
        return puts("pumice " PUMICE_VERSION), EXIT_SUCCESS;
    for (int k = 0; k < LENGTH(commands); k++) {
        if (strcmp(argv[1], commands[k]->name) == 0) {
            arguments given = parse_arguments(commands[k], argc - 1, argv + 1);
            return commands[k]->run(&given);
        }
    }
    errx(EXIT_BAD_INPUT, "there is no command \"%s\"; see pumice --help", argv[1]);
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); // JSON and SVG are UTF-8 whatever the terminal is
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_BAD_INPUT, "standard output");
    return status;
}
