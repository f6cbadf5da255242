# The CUDA devices of one machine. Pass --num_processes to the launcher for another count.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 8
gpu_ids: all
mixed_precision: bf16
