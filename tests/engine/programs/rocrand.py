"""Fills a buffer with rocRAND, a library that we did not write."""

from ctypes import CDLL, byref, c_size_t, c_void_p

PHILOX, COUNT = 404, 1 << 20

library = CDLL("librocrand.so.1")
numbers, generator = c_void_p(), c_void_p()
assert library.hipMalloc(byref(numbers), c_size_t(4 * COUNT)) == 0
assert library.rocrand_create_generator(byref(generator), PHILOX) == 0
for _ in range(7):
    assert library.rocrand_generate_uniform(generator, numbers, c_size_t(COUNT)) == 0
assert library.hipDeviceSynchronize() == 0
