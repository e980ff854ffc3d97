#!/usr/bin/env bash
# Installs the pinned clients and runs them against the broker. Arguments go to `go test`.
# SLUICE_FULL=1 runs the long forms.
# Needs Go, kcat, PostgreSQL, Python 3 with venv, Node.js with npm, Maven and a JDK (17 or later).
set -euo pipefail
cd "$(dirname "$0")"

export INTEROP_TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/sluice/interop
mkdir -p "$INTEROP_TOOLS"

[ -x "$INTEROP_TOOLS/python/bin/pip" ] || python3 -m venv "$INTEROP_TOOLS/python"
"$INTEROP_TOOLS/python/bin/pip" install --quiet --disable-pip-version-check -r clients/python/requirements.txt
cp clients/node/package.json "$INTEROP_TOOLS"
npm install --silent --prefix "$INTEROP_TOOLS" --no-package-lock --no-audit
../../../bench/kafka/kafka.sh fetch
jars=$INTEROP_TOOLS/jars
if ! cmp -s clients/java/pom.xml "$jars/fetched.xml"; then
	rm -rf "$jars"
	mvn -B -q -f clients/java/pom.xml dependency:copy-dependencies -DoutputDirectory="$jars"
	cp clients/java/pom.xml "$jars/fetched.xml"
fi
javac -XDignore.symbol.file -nowarn -cp "../../../bench/kafka/target/lib/*:$jars/*" -proc:none \
	-d "$INTEROP_TOOLS" clients/java/*.java
go build -o "$INTEROP_TOOLS/" ./clients/golang
(cd ../.. && go build -o "$INTEROP_TOOLS/" ./broker ./proxy)
go -C ../../postgres build -o "$INTEROP_TOOLS/" .

exec go test -count=1 -parallel 8 -timeout 30m "$@" .
