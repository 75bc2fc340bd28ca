"""Devices, precision, distributed processes, thread pools, signals and CUDA graphs."""
