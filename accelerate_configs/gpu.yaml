# One CUDA device. Before Ampere, use fp16.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
mixed_precision: bf16
