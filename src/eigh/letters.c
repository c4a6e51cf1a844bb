// LAPACK's option letters.
#include <string.h>

#include "pumice.h"

// `letters` has the capitals in the order of the values, and then the same in lower case.
static pumice_status from_letter(int letter, const char *letters, void *value) {
    const char *found = letter > 0 && letter < 128 ? strchr(letters, letter) : NULL;
    if (!found || !value)
        return PUMICE_BAD_ARGUMENT;
    int number = (int)((found - letters) % (strlen(letters) / 2));
    memcpy(value, &number, sizeof number);
    return PUMICE_OK;
}

pumice_status pumice_from_uplo(char uplo, int *upper) { return from_letter(uplo, "LUlu", upper); }
pumice_status pumice_from_diag(char diag, int *is_unit) { return from_letter(diag, "NUnu", is_unit); }
pumice_status pumice_from_trans(char trans, pumice_form *form) { return from_letter(trans, "NTCntc", form); }
pumice_status pumice_from_jobz(char jobz, int *wants_vectors) { return from_letter(jobz, "NVnv", wants_vectors); }
pumice_status pumice_from_range(char range, pumice_range *kind) { return from_letter(range, "AVIavi", kind); }
pumice_status pumice_from_itype(int itype, pumice_pencil *pencil) {
    return from_letter(itype, "\001\002\003123", pencil);
}
