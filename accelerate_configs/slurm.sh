#!/usr/bin/env bash
# From the repository's root: sbatch accelerate_configs/slurm.sh refinenet --data voc --batch-size 64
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
#SBATCH --open-mode=append
set -euo pipefail

task=$1
shift
hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST")

# The launcher passes SIGTERM on, and kills its workers this many seconds later. Its own 30 would waste the margin.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=300

# SLURM_NODEID differs between the machines, so each one's shell must expand it. The port follows from the job, since
# two jobs may share their first machine.
srun bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
    --config_file accelerate_configs/multi_node.yaml \
    --num_machines "$SLURM_NNODES" --num_processes $((SLURM_NNODES * SLURM_GPUS_ON_NODE)) \
    --main_process_ip "${hosts%%$'\n'*}" --main_process_port "${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}" \
    -m "$task.train" "$@"
