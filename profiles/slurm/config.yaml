# Needs the `slurm` extra. Name your account with `--default-resources slurm_account=NAME`.
executor: slurm
jobs: 100
local-cores: 1
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
