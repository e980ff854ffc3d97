#!/usr/bin/env bash
# Fails if the exported API has changed incompatibly since the baseline in .ci/api.
# `.ci/api.sh record` adds what is new to the baseline, and is for a release.
set -euo pipefail
cd "$(dirname "$0")/.."

version=v0.0.0-20261121134650-e1094eeca1b5
tools=${XDG_CACHE_HOME:-$HOME/.cache}/sluice/apidiff-$version
[ -x "$tools/apidiff" ] || GOBIN=$tools go install "golang.org/x/exp/cmd/apidiff@$version"
export GOFLAGS=-trimpath
shopt -s nullglob

for baseline in .ci/api/*.export; do
	package=$(basename "$baseline" .export | tr . /)
	changes=$("$tools/apidiff" -incompatible "$baseline" "./$package")
	if [ -n "$changes" ]; then
		printf '%s has changed incompatibly:\n%s\n' "$package" "$changes" >&2
		exit 1
	fi
done

for package in $(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... | grep -v /internal/ | cut -d/ -f4-); do
	baseline=.ci/api/${package//\//.}.export
	if [ "${1:-}" = record ]; then
		"$tools/apidiff" -w "$baseline" "./$package"
	elif [ ! -e "$baseline" ]; then
		echo "$package has no baseline; make it internal, or run .ci/api.sh record" >&2
		exit 1
	fi
done
