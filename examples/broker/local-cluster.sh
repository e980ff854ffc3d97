#!/usr/bin/env bash
# Runs a three-node cluster on loopback until interrupted. See docs/running/cluster.md.
#
# usage: local-cluster.sh [DIR] [broker flags...]
#
# Node 1 has the data port PORT (9092), the control port PORT+1 and the metrics port PORT+2.
# Node 2's are 100 higher, and node 3's 200 higher.
set -euo pipefail

dir=./data/cluster
if [[ $# -gt 0 && $1 != -* ]]; then
	dir=$1
	shift
fi
port=${PORT:-9092}
if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port + 202 > 65535)); then
	echo "PORT must be a number from 1 to 65333" >&2
	exit 2
fi
address() { echo "127.0.0.1:$((port + 100 * ($1 - 1) + $2))"; }

mkdir -p "$dir"
dir=$(cd "$dir" && pwd)
go -C "$(dirname "$0")" build -o "$dir/broker" .

pids=()
stop() {
	trap '' INT TERM
	kill "${pids[@]}" 2>/dev/null || true
	wait
}
trap stop EXIT
trap 'exit 0' INT TERM

for id in 1 2 3; do
	: >"$dir/$id.log"
	# With every node stopping at once, there is nobody to hand leaderships to.
	"$dir/broker" --node-id "$id" --data-dir "$dir/$id" \
		--listen "$(address "$id" 0)" --control-listen "$(address "$id" 1)" --metrics-listen "$(address "$id" 2)" \
		--voters "1@$(address 1 1),2@$(address 2 1),3@$(address 3 1)" \
		--override default.replication.factor=3 --override min.insync.replicas=2 \
		--override controlled.shutdown.enable=false "$@" 2>>"$dir/$id.log" &
	pids[id]=$!
done

until [[ $(grep -l 'msg=ready' "$dir"/[123].log | wc -l) -eq 3 ]]; do
	for id in 1 2 3; do
		if ! kill -0 "${pids[id]}" 2>/dev/null; then
			echo "node $id did not start:" >&2
			tail -n 5 "$dir/$id.log" >&2
			exit 1
		fi
	done
	sleep 0.1
done

for id in 1 2 3; do
	echo "node $id: pid ${pids[id]}, data $(address "$id" 0), control $(address "$id" 1), log $dir/$id.log"
done
echo "ready: $(address 1 0),$(address 2 0),$(address 3 0)"
wait
