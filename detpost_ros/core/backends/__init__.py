"""The stages of a frame, once for the CPU and once for CUDA, and what the two share."""
