#!/usr/bin/env bash
# Runs Apache Kafka's broker and command-line tools from Maven's jars. Needs Maven and Java 17 or later.
set -euo pipefail

usage() {
	cat >&2 <<'TEXT'
usage: kafka.sh fetch                      download the jars, as any other command does if need be
       kafka.sh start DIR [name=value]...  format DIR if it is new, and run a one-node broker on
                                           127.0.0.1:$PORT (19092), with its controller on the next port
       kafka.sh start-cluster DIR N [name=value]...
                                           the same for N nodes (up to 9), all voters, in DIR/1, DIR/2...
                                           Node i listens on $PORT+2(i-1), and $RACKS (a,b,...) names their racks.
                                           A setting such as 2:name=value is for that node alone
       kafka.sh mirror-maker FILE          run MirrorMaker 2, as connect-mirror-maker.sh does
       kafka.sh TOOL [arguments]...        run what Kafka ships as kafka-TOOL.sh

$HEAP (1g) is each node's heap.

tools: topics configs leader-election cluster console-producer console-consumer consumer-groups
       reassign-partitions get-offsets dump-log broker-api-versions producer-perf-test consumer-perf-test
       delete-records log-dirs acls transactions groups metadata-quorum features
TEXT
	exit 2
}

here=$(cd "$(dirname "$0")" && pwd)
jvm=(java -cp "$here/target/lib/*" -Dorg.slf4j.simpleLogger.defaultLogLevel="${KAFKA_LOG_LEVEL:-warn}")
port=${PORT:-19092}
heap=${HEAP:-1g}
quick_start=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

need() {
	if ! command -v "$1" >/dev/null; then
		echo "kafka.sh: $1 is not installed; Maven and Java 17 or later are needed" >&2
		exit 1
	fi
}

# fetch [DIR] downloads the jars that DIR/pom.xml lists.
fetch() {
	local dir=${1:-$here}
	need java
	if ! cmp -s "$dir/pom.xml" "$dir/target/fetched.xml"; then
		need mvn
		rm -rf "$dir/target"
		mvn -B -q -f "$dir/pom.xml" dependency:copy-dependencies >&2
		cp "$dir/pom.xml" "$dir/target/fetched.xml"
	fi
}

refuse() {
	echo "kafka.sh: $1" >&2
	exit 2
}

# check_settings NODES
check_settings() {
	local highest=$((65536 - 2 * $1))
	if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > highest)); then
		refuse "PORT must be a number from 1 to $highest"
	fi
	[[ $heap =~ ^[1-9][0-9]*[mg]$ ]] || refuse "HEAP must be a size such as 512m or 2g"
}

storage() { "${jvm[@]}" "${quick_start[@]}" kafka.tools.StorageTool "$@"; }

# run_node DIR ID PORT VOTERS CLUSTER_ID [name=value]... An empty CLUSTER_ID stands for a new one.
run_node() {
	local dir id=$2 port=$3 voters=$4 cluster_id=$5
	mkdir -p "$1"
	dir=$(cd "$1" && pwd)
	shift 5
	local setting own=()
	for setting; do
		if [[ ! $setting =~ ^[0-9]+: || $setting == "$id":* ]]; then
			own+=("${setting#"$id":}")
		fi
	done
	printf '%s\n' "node.id=$id" process.roles=broker,controller "log.dirs=$dir/logs" \
		"listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))" \
		controller.listener.names=CONTROLLER "controller.quorum.voters=$voters" \
		offsets.topic.replication.factor=1 transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1 \
		${own[@]+"${own[@]}"} >"$dir/server.properties"
	if [[ ! -e $dir/logs/meta.properties ]]; then
		storage format --config "$dir/server.properties" --cluster-id="${cluster_id:-$(storage random-uuid)}" >&2
	fi
	echo "starting Kafka on 127.0.0.1:$port" >&2
	exec "${jvm[@]}" "-Xms$heap" "-Xmx$heap" -XX:+UseG1GC -XX:MaxGCPauseMillis=20 kafka.Kafka "$dir/server.properties"
}

start() {
	[[ $# -gt 0 && -n $1 ]] || usage
	check_settings 1
	fetch
	run_node "$1" 1 "$port" "1@127.0.0.1:$((port + 1))" "" "${@:2}"
}

start_cluster() {
	[[ $# -gt 1 && -n $1 && $2 =~ ^[1-9]$ ]] || usage
	local dir=$1 nodes=$2 id voters="" racks pids=()
	check_settings "$nodes"
	IFS=, read -ra racks <<<"${RACKS:-}"
	((${#racks[@]} == 0 || ${#racks[@]} == nodes)) || refuse "RACKS must name $nodes racks, one for each node"
	fetch
	mkdir -p "$dir"
	[[ -s $dir/cluster.id ]] || storage random-uuid >"$dir/cluster.id"
	for ((id = 1; id <= nodes; id++)); do
		voters+="${voters:+,}$id@127.0.0.1:$((port + 2 * id - 1))"
	done
	for ((id = 1; id <= nodes; id++)); do
		run_node "$dir/$id" "$id" $((port + 2 * id - 2)) "$voters" "$(<"$dir/cluster.id")" \
			${RACKS:+"broker.rack=${racks[id - 1]}"} "${@:3}" &
		pids+=($!)
		echo "node $id has process id $!" >&2
	done
	# Nodes that stop together would each wait minutes for a quorum to hand their partitions to.
	trap 'kill -KILL "${pids[@]}" 2>/dev/null || true; wait; exit 0' INT TERM
	for id in "${pids[@]}"; do
		wait "$id" || local failed=1
	done
	exit "${failed:-0}"
}

[[ $# -gt 0 ]] || usage
command=$1
shift
case $command in
fetch) fetch; fetch "$here/mirror-maker"; exit ;;
start) start "$@" ;;
start-cluster) start_cluster "$@" ;;
mirror-maker) # the last class path wins
	fetch "$here/mirror-maker"
	exec "${jvm[@]}" -cp "$here/mirror-maker/target/lib/*" "${quick_start[@]}" org.apache.kafka.connect.mirror.MirrorMaker "$@"
	;;
topics) class=TopicCommand ;;
configs) class=ConfigCommand ;;
leader-election) class=LeaderElectionCommand ;;
cluster) class=ClusterTool ;;
console-producer) class=ConsoleProducer ;;
console-consumer) class=consumer.ConsoleConsumer ;;
consumer-groups) class=consumer.group.ConsumerGroupCommand ;;
reassign-partitions) class=reassign.ReassignPartitionsCommand ;;
get-offsets) class=GetOffsetShell ;;
delete-records) class=DeleteRecordsCommand ;;
log-dirs) class=LogDirsCommand ;;
acls) class=AclCommand ;;
transactions) class=TransactionsCommand ;;
groups) class=GroupsCommand ;;
metadata-quorum) class=MetadataQuorumCommand ;;
features) class=FeatureCommand ;;
dump-log) class=DumpLogSegments ;;
broker-api-versions) class=BrokerApiVersionsCommand ;;
producer-perf-test) class=ProducerPerformance quick_start=(-server) ;;
consumer-perf-test) class=ConsumerPerformance quick_start=(-server) ;;
*) usage ;;
esac
fetch
exec "${jvm[@]}" "${quick_start[@]}" "org.apache.kafka.tools.$class" "$@"
