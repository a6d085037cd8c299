// A second code object, for tests to load and unload.
#include "device.h"

extern "C" KERNEL void gamma(Work, float *data) { data[THREAD] -= 1; }
