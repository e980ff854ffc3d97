#!/usr/bin/env bash
# Unpacks Debian's prometheus and promtool into DIR/usr/bin. Installing the package would start a service.
#
# usage: prometheus.sh DIR
set -euo pipefail

dir=$1
[ ! -x "$dir/usr/bin/promtool" ] || exit 0
if ! apt-cache show prometheus >/dev/null 2>&1; then # a fresh machine has no lists
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get update -qq
fi
downloads=$(mktemp -d)
trap 'rm -rf "$downloads"' EXIT
mkdir -p "$dir"
for package in prometheus promtool; do # before Debian 13, the first holds both programs
	[ ! -x "$dir/usr/bin/$package" ] || continue
	(cd "$downloads" && apt-get download -qq "$package")
	dpkg-deb --extract "$downloads/$package"_*.deb "$dir"
done
