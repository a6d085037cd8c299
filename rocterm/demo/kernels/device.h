// Enough of HIP's language to write kernels with no HIP headers and no device libraries.
#pragma once
#include "../vgpu/work.h"

#define KERNEL __attribute__((global))
#define DEVICE __attribute__((device, always_inline)) static inline
#define SHARED __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
