# The CUDA kernels' source, built for the host.
