/* A bird's-eye picture of a backbone's work. */
#ifndef PICTURE_H
#define PICTURE_H

#include <nzrt/nzrt.h>

/* Writes a PNG with the strength of `map` [1, channels, y, x] in colour, and the sites of `voxels`
 * over it in white. Forward is up. Prints what it did, or why it could not. */
bool draw_from_above(const char *path, const nz_tensor *voxels, const nz_tensor *map);

#endif
