#!/usr/bin/env bash
# Loads the broker, the proxy and a store with ten times the load tester's defaults, each server under a
# memory cap, and prints each server's peak memory. It fails if a request does. Needs Linux and ports 29092 to 29099.
#
# usage: tenfold.sh [POSTGRES_URL]    without a database the store is left out
set -euo pipefail
cd "$(dirname "$0")/.."

cap_kib=$((1536 * 1024))
dir=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$dir"' EXIT
go build -o "$dir" ./bench ./examples/broker ./examples/proxy

# serve PORT PROGRAM [flags]...
serve() {
	local port=$1 program=$2
	shift 2
	(ulimit -d $cap_kib && exec "$dir/$program" --listen "127.0.0.1:$port" "$@") &
	server=$!
	until (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
		kill -0 $server
		sleep 0.1
	done
}

# load PORT NAME
load() {
	for workload in produce fetch end-to-end; do
		"$dir/bench" load --bootstrap-server "127.0.0.1:$1" -w $workload -d 5s --timeout 2m \
			--connections 160 --in-flight 10 --partitions 80 --batch-records 1000 --fetch-bytes 10485760 --fill-mib 640
	done
	awk -v name="$2" '/VmHWM/ { printf "%s: a peak of %d MiB\n", name, $2 / 1024 }' "/proc/$server/status"
}

serve 29092 broker --control-listen 127.0.0.1:29093 --data-dir "$dir/data"
load 29092 broker
serve 29094 proxy --upstream 127.0.0.1:29092
load 29094 proxy
if [ $# -gt 0 ]; then
	go -C examples/postgres build -o "$dir/postgres" .
	serve 29099 postgres --database "$1"
	load 29099 store
fi
