/* A made-up LiDAR scan, so that the example needs no data set. */
#ifndef STREET_H
#define STREET_H

#include <stdint.h>

enum { STREET_BEAMS = 64, STREET_STEPS = 1000, STREET_MAX_POINTS = STREET_BEAMS * STREET_STEPS };

/* Fills in (x, y, z, intensity) for what a scanner on a car's roof sees ahead of it: x is forward,
 * y left and z up, in metres. Returns the number of points. */
int64_t scan_street(float points[STREET_MAX_POINTS][4]);

#endif
