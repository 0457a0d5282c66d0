/* The reference of voxelize. */
#include "ops/reference/reference.h"

enum { VOXEL_SIZE, RANGE, GRID, MAX_POINTS, MAX_VOXELS };

/* Where a coordinate is on axis c of (x, y, z), in voxels, or -1 if it is out of range. The op is
 * defined in the points' own precision, which decides the side of a point on a face. */
static double position_on(const nz_job *job, int c, double x)
{
    double low = job->attrs[RANGE].reals[c], high = job->attrs[RANGE].reals[3 + c];
    double size = job->attrs[VOXEL_SIZE].reals[c];
    if (job->dtype == NZ_FLOAT64)
        return x >= low && x < high ? (x - low) / size : -1;
    return x >= (float)low && x < (float)high ? ((float)x - (float)low) / (float)size : -1;
}

/* Whether a point is kept. `at` gets its site (0, z, y, x). */
static bool find_site(const nz_job *job, const nz_plain *points, int64_t point, int64_t at[4])
{
    int64_t width = points->shape[1];
    for (int64_t c = 0; c < width; c++)
        if (!isfinite(nz_plain_real(points, point * width + c)))
            return false;
    at[0] = 0;
    for (int c = 0; c < 3; c++) {
        double position = position_on(job, c, (double)nz_plain_real(points, point * width + c));
        if (!(position >= 0 && position < (double)nz_result_shape(job)[3 - c]))
            return false;
        at[3 - c] = (int64_t)position;
    }
    return true;
}

static nz_plain *all_voxels(nz_job *job, const nz_plain *points)
{
    nz_plain *sites = nz_plain_sites(job, 4, points->shape[0]);
    if (!sites)
        return NULL;
    sites->nnz = 0;
    for (int64_t point = 0; point < points->shape[0]; point++)
        sites->nnz += find_site(job, points, point, nz_plain_coords(sites, sites->nnz));
    return nz_plain_distinct(job, sites, job->type[0], nz_result_shape(job));
}

static bool reaches_cap(int64_t count, const nz_attr *cap)
{
    return cap->ints[0] > 0 && count == cap->ints[0];
}

void nz_reference_voxelize(nz_job *job, const nz_plain *const *in, const nz_plain **out)
{
    const nz_plain *points = in[0];
    nz_plain *y = all_voxels(job, points);
    nz_series *sums = y ? nz_plain_array(job, nz_plain_count(y), sizeof *sums) : NULL;
    int64_t *kept = y ? nz_plain_array(job, y->nnz, sizeof *kept) : NULL, count = 0, at[4];
    if (!sums || !kept)
        return;
    for (int64_t point = 0; point < points->shape[0]; point++) {
        if (!find_site(job, points, point, at))
            continue;
        int64_t voxel = nz_plain_find(y, at);
        nz_series *features = sums + voxel * y->width;
        if (features->terms > 0 ? reaches_cap(features->terms, &job->attrs[MAX_POINTS])
                                : reaches_cap(count, &job->attrs[MAX_VOXELS]))
            continue;
        if (features->terms == 0)
            kept[count++] = voxel;
        for (int64_t c = 0; c < y->width; c++) {
            features[c].dtype = job->dtype;
            nz_series_add(&features[c], nz_plain_get(points, point * y->width + c));
        }
    }
    for (int64_t i = 0; i < nz_plain_count(y); i++)
        if (sums[i].terms > 0)
            nz_plain_set(y, i, nz_series_running_mean(&sums[i]));
    *out = nz_plain_sorted(job, nz_plain_pick(job, y, kept, count));
}
