# @package _global_
# train -m cluster=slurm_gpu hydra.launcher.partition=gpu model=qanet data=squad2 seed=1,2,3
defaults:
  - override /hydra/launcher: submitit_slurm

device: cuda  # a job that got no GPU fails, rather than train on the CPU for days

hydra:
  launcher:
    gres: gpu:1
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 240
    signal_delay_s: 180  # warning before the time limit, to save in
    max_num_timeout: 20  # requeues
    additional_parameters:
      requeue: true  # by Slurm itself, when it pre-empts with SIGTERM alone
