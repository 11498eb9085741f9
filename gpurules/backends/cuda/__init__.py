"""The hot operations as CUDA kernels."""
