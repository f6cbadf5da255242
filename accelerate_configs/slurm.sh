#!/usr/bin/env bash
# sbatch accelerate_configs/slurm.sh refinenet --data voc --batch-size 64
#
# Two machines of eight GPUs. Five minutes before the time limit the run is saved; the same command resumes it, and
# so does a requeue after pre-emption.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
set -euo pipefail

task=$1
shift
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

# SLURM_NODEID differs between the machines, so each one's shell must expand it.
srun bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
    --config_file accelerate_configs/multi_node.yaml \
    --num_machines "$SLURM_NNODES" --num_processes $((SLURM_NNODES * SLURM_GPUS_ON_NODE)) \
    --main_process_ip "$first" \
    -m "$task.train" "$@"
