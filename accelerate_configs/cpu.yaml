# One process on all CPU cores, even where an accelerator is present.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
use_cpu: true
num_processes: 1
mixed_precision: "no"
