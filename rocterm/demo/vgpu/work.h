/* How a launcher tells the virtual GPU how long a kernel lasts: this, as the kernel's first argument.
 * Any other kernel lasts VGPU_NS_PER_GROUP for each of its workgroups. Kernels include this file too. */
#pragma once

enum { WORK_MAGIC = 0x55504776 }; /* "vGPU" */

struct Work {
    unsigned magic;
    unsigned hold; /* if not 0, the kernel runs on until vgpu_release() is given this number or more */
    unsigned long long duration_ns;
};
