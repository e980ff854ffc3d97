#!/usr/bin/env bash
# Runs Apache Kafka's broker and command-line tools from Maven's jars. Needs Maven and Java 17 or later.
set -euo pipefail

usage() {
	cat >&2 <<'TEXT'
usage: kafka.sh fetch                      download the jars, as any other command does if need be
       kafka.sh start DIR [name=value]...  format DIR if it is new, and run a one-node broker on
                                           127.0.0.1:$PORT (19092), with its controller on the next port
       kafka.sh TOOL [arguments]...        run what Kafka ships as kafka-TOOL.sh

tools: topics configs leader-election cluster console-producer console-consumer consumer-groups
       reassign-partitions get-offsets dump-log broker-api-versions producer-perf-test consumer-perf-test
TEXT
	exit 2
}

here=$(cd "$(dirname "$0")" && pwd)
jvm=(java -cp "$here/target/lib/*" -Dorg.slf4j.simpleLogger.defaultLogLevel="${KAFKA_LOG_LEVEL:-warn}")
quick_start=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

need() {
	if ! command -v "$1" >/dev/null; then
		echo "kafka.sh: $1 is not installed; Maven and Java 17 or later are needed" >&2
		exit 1
	fi
}

fetch() {
	need java
	if ! cmp -s "$here/pom.xml" "$here/target/fetched.xml"; then
		need mvn
		rm -rf "$here/target"
		mvn -B -q -f "$here/pom.xml" dependency:copy-dependencies >&2
		cp "$here/pom.xml" "$here/target/fetched.xml"
	fi
}

start() {
	[[ $# -gt 0 && -n $1 ]] || usage
	local dir port=${PORT:-19092}
	if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 65534)); then
		echo "kafka.sh: PORT must be a number from 1 to 65534" >&2
		exit 2
	fi
	fetch
	mkdir -p "$1"
	dir=$(cd "$1" && pwd)
	shift
	printf '%s\n' node.id=1 process.roles=broker,controller "log.dirs=$dir/logs" \
		"listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))" \
		controller.listener.names=CONTROLLER "controller.quorum.voters=1@127.0.0.1:$((port + 1))" \
		offsets.topic.replication.factor=1 transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1 \
		"$@" >"$dir/server.properties"
	if [[ ! -e $dir/logs/meta.properties ]]; then
		local storage=("${jvm[@]}" "${quick_start[@]}" kafka.tools.StorageTool)
		"${storage[@]}" format --config "$dir/server.properties" --cluster-id="$("${storage[@]}" random-uuid)" >&2
	fi
	echo "starting Kafka on 127.0.0.1:$port" >&2
	exec "${jvm[@]}" -Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 kafka.Kafka "$dir/server.properties"
}

[[ $# -gt 0 ]] || usage
command=$1
shift
case $command in
fetch) fetch; exit ;;
start) start "$@" ;;
topics) class=TopicCommand ;;
configs) class=ConfigCommand ;;
leader-election) class=LeaderElectionCommand ;;
cluster) class=ClusterTool ;;
console-producer) class=ConsoleProducer ;;
console-consumer) class=consumer.ConsoleConsumer ;;
consumer-groups) class=consumer.group.ConsumerGroupCommand ;;
reassign-partitions) class=reassign.ReassignPartitionsCommand ;;
get-offsets) class=GetOffsetShell ;;
dump-log) class=DumpLogSegments ;;
broker-api-versions) class=BrokerApiVersionsCommand ;;
producer-perf-test) class=ProducerPerformance quick_start=(-server) ;;
consumer-perf-test) class=ConsumerPerformance quick_start=(-server) ;;
*) usage ;;
esac
fetch
exec "${jvm[@]}" "${quick_start[@]}" "org.apache.kafka.tools.$class" "$@"
