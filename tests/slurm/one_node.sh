#!/bin/sh
# Run a command beside a one-node Slurm: tests/slurm/one_node.sh COMMAND...
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
# The cluster has a network, mounts and processes of its own: it listens only on its own loopback,
# leaves this machine's Slurm alone, and ends with the command.
set -eu
PATH=$PATH:/usr/sbin:/sbin

if [ $$ != 1 ]; then
    for program in slurmctld slurmd sbatch munged ip unshare; do
        command -v $program > /dev/null || { echo "error: $program is not installed" >&2; exit 1; }
    done
    [ "$(id -u)" = 0 ] || { echo "error: a one-node Slurm needs root" >&2; exit 1; }
    exec unshare --net --uts --mount --pid --mount-proc --fork --kill-child sh "$0" "$@"
fi

hostname localhost
ip link set lo up
# With 127.0.0.1 alone, getaddrinfo takes IPv4 for unconfigured.
ip address add 127.0.0.2/8 dev lo

# Snakemake's plugin drops SLURM_CONF, so the configuration must lie at its usual place.
mount -t tmpfs -o mode=755 tmpfs /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge /run/slurm /run/slurm/state /run/slurm/spool

mungekey --create --keyfile /run/munge/key
munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed

# The node claims more than a small machine has, so that every rule's request fits.
cat > /etc/slurm/slurm.conf << END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile=/run/slurm/controller.log
SlurmdLogFile=/run/slurm/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=12 RealMemory=64000 Gres=gpu:1
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=localhost PriorityTier=2 MaxTime=INFINITE State=UP
END
echo "Name=gpu File=/dev/null" > /etc/slurm/gres.conf
slurmctld
slurmd

for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format %T)" = idle ]; then
        status=0
        STOCHCAL_TEST_SLURM=1 "$@" || status=$?
        exit $status
    fi
    sleep 0.5
done
tail /run/slurm/*.log >&2
echo "error: the node did not come up" >&2
exit 1
