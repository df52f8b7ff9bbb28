#include <cuda_runtime.h>
int finish() { return cudaDeviceSynchronize(); }
