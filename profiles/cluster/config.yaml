# Needs the `cluster` extra. Copy this folder, and put in your scheduler's submit command.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -l nodes=1:ppn={threads},mem={resources.mem_mb}mb,walltime=0:{resources.runtime}:00
cluster-generic-cancel-cmd: qdel
# Without a status command, a job that the scheduler kills is waited for until you press Ctrl-C.
# cluster-generic-status-cmd: PROGRAM   # given a job's id, prints running, success or failed
jobs: 100
local-cores: 1
