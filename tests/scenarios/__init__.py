"""Multi-process scenarios: the shipped library and inspector, on the simulated CUDA and NCCL."""
