/* The statements that fusible_programs.c draws from. */
#ifndef NZ_TESTS_FUSIBLE_FORMS_H
#define NZ_TESTS_FUSIBLE_FORMS_H

typedef struct form {
    /* What x, an earlier value, must be: A anything, D dense, S sparse, M a sparse matrix, or G
     * sites on a grid. Then come y, z and w, each after a space:
     *   *   dense, and broadcasts with x     !   the same, and a new input
     *   ?   the same, and bool               =   the layout and shape of x
     *   #   places on axis $a of x           ~   before sizes, makes the input sparse
     * or the sizes of a new input: digits, m and n for the last two of x, and d, e and h for any.
     */
    const char *operands;

    /* $x, $y, $z and $w are the operands, and $r is the result, whose name can start others. $a is
     * an axis of x, $A several, $p a permutation, $k a flag, $t a dtype, and $b and $e the bounds
     * of a slice. */
    const char *text;

    /* How far two right results can differ, before the result's own rounding; '=' before it says
     * that there is none. It works on dense float64 forms: x, y, z, w and r, their bounds ex, ey,
     * ez and ew, and the largest in abs(x) and ex, top and etop. u is the relative error of one op,
     * and g that of a sum, as a share of its terms' magnitudes. */
    const char *bound;
} form;

extern const form fusible_forms[];
extern const int fusible_form_count;

#endif
