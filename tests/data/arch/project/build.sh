#!/bin/sh
export TORCH_CUDA_ARCH_LIST="8.0,9.0a,11.0a"
