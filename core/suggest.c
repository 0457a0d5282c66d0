/* "Did you mean": the known name that is fewest slips away from a typed one. */
#include "core/sizes.h"

#include <nzrt/describe.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST = 64, SHORTEST_PART = 3 };

static bool same_letter(char a, char b)
{
    return a == b || ((a ^ b) == 'a' - 'A' && (a | b) >= 'a' && (a | b) <= 'z');
}

/* A slip adds, drops or changes a character, or swaps two neighbours. Letter case is free. */
static int count_slips(const char *a, int a_length, const char *b, int b_length)
{
    int slips[LONGEST + 1][LONGEST + 1];
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            int64_t least = i + j;
            if (i > 0 && j > 0)
                least = nz_min(1 + nz_min(slips[i - 1][j], slips[i][j - 1]),
                               slips[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                least = nz_min(least, slips[i - 2][j - 2] + 1);
            slips[i][j] = (int)least;
        }
    return slips[a_length][b_length];
}

void nz_suggest(nz_suggestion *suggestion, const char *known)
{
    /* An option's dashes say nothing of which one it is. */
    const char *typed = suggestion->typed + strspn(suggestion->typed, "-"), *shown = known;
    known += strspn(known, "-");
    int typed_length = (int)strnlen(typed, LONGEST + 1), length = (int)strnlen(known, LONGEST + 1);
    if (typed_length > LONGEST || length > LONGEST)
        return;
    int slips = count_slips(typed, typed_length, known, length);
    bool near = slips <= nz_max(typed_length, length) / 3;
    /* As "feat" is of "features", and "relu" of "sparse_relu". */
    bool part = nz_min(typed_length, length) >= SHORTEST_PART &&
                (strstr(known, typed) || strstr(typed, known));
    int cost = near ? slips : LONGEST + slips;
    if (!(near || part) || (suggestion->text[0] && cost >= suggestion->cost))
        return;
    suggestion->cost = cost;
    snprintf(suggestion->text, sizeof suggestion->text, "; did you mean '%s'?", shown);
}
