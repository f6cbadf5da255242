# The Ascend devices of one machine, joined by HCCL. Needs CANN and the npu extra.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_NPU
num_processes: 8
gpu_ids: all
mixed_precision: fp16
