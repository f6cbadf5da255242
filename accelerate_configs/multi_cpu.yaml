# Two CPU processes joined by gloo. Where an accelerator is present, also pass --device cpu to the task.
# MULTI_GPU only selects the launcher that starts several processes: MULTI_CPU starts one unless MPI is set up.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2
mixed_precision: "no"
main_process_ip: 127.0.0.1
main_process_port: 29500
