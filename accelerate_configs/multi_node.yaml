# Two machines of eight CUDA devices. Launch on each, with its own --machine_rank and the first one's
# --main_process_ip. num_processes counts all machines together.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
machine_rank: 0
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: bf16
