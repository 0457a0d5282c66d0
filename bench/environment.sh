# What the benchmarks run under. Source it in the project's root.
# shellcheck shell=bash
# Every side gets all cores, which Paddle would otherwise cut to one, and OpenBLAS its own choice of
# kernels.
OMP_NUM_THREADS=$(nproc)
export OMP_NUM_THREADS PYTHONWARNINGS=ignore GLOG_minloglevel=1
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
# Paddle and NumPy have their own threads, which must not spin through the next side's turn.
export KMP_BLOCKTIME=1 OPENBLAS_THREAD_TIMEOUT=21
# The peers get MKL's best kernels, and a malloc that keeps freed memory on huge pages.
[ build/any_vendor.so -nt bench/any_vendor.c ] ||
    cc -shared -fPIC bench/any_vendor.c -o build/any_vendor.so
export LD_PRELOAD=$PWD/build/any_vendor.so
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000
