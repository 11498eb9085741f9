"""The backend of CUDA kernels, which CuPy compiles and launches."""
