# Needs the `cluster` extra. Copy this folder, and put in your scheduler's submit command.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -l nodes=1:ppn={threads},mem={resources.mem_mb}mb,walltime=0:{resources.runtime}:00
jobs: 100
retries: 2
latency-wait: 60
local-cores: 1
