FROM nvidia/cuda:13.0.1-devel-ubuntu24.04
ENV FLASHINFER_CUDA_ARCH_LIST="8.0 9.0a 11.0f"
