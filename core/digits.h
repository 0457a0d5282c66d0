/* Reading decimal digits eight at a time, in the bytes of one 64-bit word. */
#ifndef NZ_CORE_DIGITS_H
#define NZ_CORE_DIGITS_H

#include <stdint.h>
#include <string.h>

/* Gives how many of the 8 bytes at `text`, which must all be there to load, are digits before
 * anything else comes. `number` gets what they spell. */
static inline int nz_leading_digits(const char *text, uint64_t *number)
{
    uint64_t word;
    memcpy(&word, text, sizeof word);
    word ^= 0x3030303030303030;
    /* A carry out of a byte spoils only those after one that is no digit. */
    uint64_t others = ((word + 0x7676767676767676) | word) & 0x8080808080808080;
    int count = others ? __builtin_ctzll(others) >> 3 : 8;
    word = count ? word << (64 - 8 * count) : 0;
    word = (word * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    word = (word * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    *number = word * (10000ULL << 32 | 1) >> 32;
    return count;
}

/* For 0 to 8. */
static inline uint64_t nz_power_of_ten(int exponent)
{
    static const uint32_t powers[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    return powers[exponent];
}

#endif
