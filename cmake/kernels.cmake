# The CPU kernels. kernels/kernels.h says which are in which list.
target_sources(nzrt PRIVATE
  kernels/cpu/choose.c
  kernels/dense/cpu/gemm.c
  kernels/dense/cpu/move.c
  kernels/dense/cpu/select.c
  kernels/dense/cpu/typed.c
  kernels/sparse/cpu/check.c
  kernels/sparse/cpu/conv_sites.c
  kernels/sparse/cpu/coords.c
  kernels/sparse/cpu/scatter.c
  kernels/sparse/cpu/sort.c)

set(simd_sources
  kernels/cpu/table.c
  kernels/sparse/cpu/conv_pairs.c)

set(real_sources
  kernels/dense/cpu/elementwise.c
  kernels/sparse/cpu/cells.c
  kernels/sparse/cpu/conv.c
  kernels/sparse/cpu/spmm.c)

# kernels/cpu/choose.c tests the processor for the same features.
set(isas baseline)
set(flags_avx2 -mavx2 -mfma -mpopcnt)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas avx2 avx512)
endif()

function(add_kernels name isa)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE nzrt_internal)
  target_compile_definitions(${name} PRIVATE NZ_ISA=${isa})
  # Nothing reads the floating-point flags, and keeping them exact stops selects from vectorising.
  target_compile_options(${name} PRIVATE ${flags_${isa}} -fno-trapping-math)
  target_sources(nzrt PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

foreach(isa IN LISTS isas)
  add_kernels(kernels_${isa} ${isa} ${simd_sources})
  foreach(bits 32 64)
    add_kernels(kernels_${isa}_${bits} ${isa} ${real_sources})
    target_compile_definitions(kernels_${isa}_${bits} PRIVATE NZ_REAL_BITS=${bits})
  endforeach()
endforeach()
