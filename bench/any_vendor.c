/* On processors that are not Intel's, MKL keeps to generic kernels unless these say otherwise.
 * bench/run preloads them, so that they reach the MKL inside PyTorch too. */
typedef int (*vendor_test)(void);

int mkl_serv_intel_cpu_true(void);
vendor_test mkl_serv_get_cpu_true(void);

int mkl_serv_intel_cpu_true(void)
{
    return 1;
}

vendor_test mkl_serv_get_cpu_true(void)
{
    return mkl_serv_intel_cpu_true;
}
