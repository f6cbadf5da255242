# One Ascend device. Needs CANN and the npu extra.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_processes: 1
mixed_precision: fp16
