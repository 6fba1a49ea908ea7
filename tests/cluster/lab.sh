#!/usr/bin/env bash
# The steps of docs/cluster.md against two local sshd servers. test_launcher.py prepares the folder, and runs
# this in private network and process namespaces, since `ray stop` ends processes by name.
set -euxo pipefail
[ $$ = 1 ] || { echo "run this with make test-cluster" >&2; exit 2; }
lab=$1
export RAY_TMPDIR=$lab/launcher RAY_USAGE_STATS_ENABLED=0
mkdir -p "$RAY_TMPDIR/ray"
ip link set lo up
mount -t tmpfs tmpfs /run
mkdir /run/sshd

# A machine has its own processes, host name, home folder and scratch space.
machine() {
  sed "s|^root:.*|root:x:0:0::$lab/$1:/bin/bash|" /etc/passwd > "$lab/$1.passwd"
  { cat /etc/hosts; echo "$2 $1"; } > "$lab/$1.hosts"
  unshare --pid --fork --kill-child --mount-proc --uts bash -ec "
    hostname $1
    mount --bind $lab/$1.passwd /etc/passwd
    mount --bind $lab/$1.hosts /etc/hosts
    mount -t tmpfs tmpfs /mnt
    /usr/sbin/sshd -D -f /dev/null -h $lab/key -o ListenAddress=$2 -o StrictModes=no -o PidFile=none & wait" &
}
machine head 127.0.0.2
machine worker 127.0.0.3

ray up --yes --no-config-cache "$lab/lab.yaml"
ray exec "$lab/lab.yaml" 'tune-hmc doctor --address auto'
ray rsync-up "$lab/lab.yaml" "$lab/space.yaml" '~/space.yaml'
ray exec "$lab/lab.yaml" --tmux 'tune-hmc search --address auto --space space.yaml --out run; echo $? > ended'
until [ -s "$lab/head/ended" ]; do sleep 2; done
ray exec "$lab/lab.yaml" 'tmux capture-pane -p; tune-hmc status run'
[ "$(cat "$lab/head/ended")" = 0 ]
ray rsync-down "$lab/lab.yaml" '~/run/' "$lab/fetched/"
ray down --yes "$lab/lab.yaml"
# `ray down` stops the head; a worker gives up on it after a minute.
for _ in $(seq 60); do pgrep -r R,S,D -x 'raylet|gcs_server' || exit 0; sleep 2; done
echo "Ray is still running after ray down" >&2
exit 1
