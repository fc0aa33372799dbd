#!/usr/bin/env bash
# Run a command beside a two-node Slurm, in a network namespace that holds only loopback. It needs root.
#   .ci/cluster.sh make test
set -euo pipefail
if [ "${1:-}" != --inside ]; then
  exec unshare --net --mount bash "$0" --inside "$@"
fi
shift

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes the machine to have no IPv4
home=$(mktemp -d)
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
touch "$home/drop_caches"
mount --bind "$home/drop_caches" /proc/sys/vm/drop_caches # so that tests leave the machine's page cache alone
export SLURM_CONF=$home/slurm.conf GLOO_SOCKET_IFNAME=lo

{
  printf '%s\n' ClusterName=mlptools SlurmUser=root MailProg=/bin/true \
    "SlurmctldHost=$(hostname -s)(127.0.0.1)" "AuthInfo=socket=$home/munge.socket" \
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmdParameters=config_overrides \
    ProctrackType=proctrack/linuxproc TaskPlugin=task/none SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    KillWait=3 SchedulerParameters=batch_sched_delay=0 \
    "StateSaveLocation=$home/state" "SlurmdSpoolDir=$home/spool/%n" \
    "SlurmctldPidFile=$home/controller.pid" "SlurmdPidFile=$home/%n.pid"
  for node in 1 2; do
    echo "NodeName=n$node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=1700$node CPUs=8 RealMemory=4000"
  done
  echo "PartitionName=test Nodes=ALL Default=YES State=UP"
} >"$SLURM_CONF"

daemons=()
start() {
  "$@" >>"$home/daemons.log" 2>&1 &
  daemons+=($!)
}
stop() {
  scancel --partition test || true
  await "the jobs to end" "" squeue --noheader || true
  kill "${daemons[@]}" || true
  wait || true
  rm -rf "$home"
}
await() { # WHAT OUTPUT COMMAND...
  for _ in $(seq 120); do
    [ "$("${@:3}" 2>/dev/null)" = "$2" ] && return
    sleep 0.5
  done
  echo "gave up waiting for $1" >&2
  tail -n 20 "$home/daemons.log" >&2
  return 1
}
trap stop EXIT

mungekey --create --keyfile "$home/munge.key"
start munged --foreground --socket "$home/munge.socket" --key-file "$home/munge.key" \
  --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" --origin 127.0.0.1
await munge "$home/munge.socket" ls "$home/munge.socket"
start slurmctld -D
start slurmd -D -N n1
start slurmd -D -N n2
await Slurm idle sinfo --noheader --format %t

"$@"
