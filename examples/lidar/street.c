/* Casts rays into a street made of boxes. */
#include "street.h"

#include <math.h>
#include <stdlib.h>

#define GROUND (-1.73)
#define REACH 80.0
#define DEGREES (M_PI / 180)

typedef struct box {
    double x, y, length, width, height, intensity; /* it stands on the ground, centred on x, y */
} box;

static const box street[] = {
    {0, 0, 400, 400, 0, 0.15},                               /* the ground */
    {10, 20, 20, 12, 9, 0.4},     {48, 22, 30, 14, 7, 0.35}, /* houses */
    {14, -22, 26, 12, 6, 0.45},   {54, -19, 28, 10, 10, 0.3},
    {9, 6.5, 4.4, 1.8, 1.5, 0.7}, {17, 6.6, 4.2, 1.8, 1.4, 0.6}, /* cars */
    {12, -6, 4.6, 1.9, 1.5, 0.8}, {22, -2, 4.3, 1.8, 1.5, 0.5},
    {30, 13, 1.8, 4.4, 1.5, 0.7}, {38, 2.5, 11, 2.5, 3.2, 0.6}, /* and a bus */
    {7, -9, 0.5, 0.5, 1.8, 0.3},  {15, 2, 0.5, 0.5, 1.7, 0.3},  /* people */
    {20, 10, 0.3, 0.3, 5, 0.9},   {26, -10, 0.3, 0.3, 5, 0.9},  /* lamp posts */
};

/* How far along a ray from the origin it enters the box, or INFINITY. */
static double distance_to(const box *b, const double direction[3])
{
    double low[] = {b->x - b->length / 2, b->y - b->width / 2, GROUND - 1};
    double high[] = {b->x + b->length / 2, b->y + b->width / 2, GROUND + b->height};
    double enter = 0, leave = INFINITY;
    for (int axis = 0; axis < 3; axis++) {
        double first = low[axis] / direction[axis], second = high[axis] / direction[axis];
        enter = fmax(enter, fmin(first, second));
        leave = fmin(leave, fmax(first, second));
    }
    return enter <= leave ? enter : INFINITY;
}

int64_t scan_street(float points[STREET_MAX_POINTS][4])
{
    unsigned short seed[3] = {1, 2, 3};
    int64_t count = 0;
    for (int ray = 0; ray < STREET_MAX_POINTS; ray++) {
        div_t place = div(ray, STREET_STEPS);
        double up = (2 - 22.0 * place.quot / STREET_BEAMS) * DEGREES;
        double left = (180 * (place.rem + 0.5) / STREET_STEPS - 90) * DEGREES;
        double direction[] = {cos(up) * cos(left), cos(up) * sin(left), sin(up)}, nearest = REACH;
        for (size_t i = 0; i < sizeof street / sizeof *street; i++) {
            double distance = distance_to(&street[i], direction);
            if (distance < nearest) {
                nearest = distance;
                points[count][3] = (float)street[i].intensity;
            }
        }
        double measured = nearest + 0.04 * (erand48(seed) - 0.5);
        for (int axis = 0; axis < 3; axis++)
            points[count][axis] = (float)(measured * direction[axis]);
        count += nearest < REACH;
    }
    return count;
}
