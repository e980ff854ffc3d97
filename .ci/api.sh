#!/usr/bin/env bash
# Fails if the exported API has changed incompatibly since the baseline in .ci/api.
# A package that has no baseline has not been released, and is skipped.
# `.ci/api.sh record` adds what is new to the baseline, and is for a release.
set -euo pipefail
cd "$(dirname "$0")/.."

version=v0.0.0-20261121134650-e1094eeca1b5
tools=${XDG_CACHE_HOME:-$HOME/.cache}/sluice/apidiff-$version
[ -x "$tools/apidiff" ] || GOBIN=$tools go install "golang.org/x/exp/cmd/apidiff@$version"
shopt -s nullglob

for baseline in .ci/api/*.export; do
	package=$(basename "$baseline" .export | tr . /)
	changes=$("$tools/apidiff" -incompatible "$baseline" "./$package")
	if [ -n "$changes" ]; then
		printf '%s has changed incompatibly:\n%s\n' "$package" "$changes" >&2
		exit 1
	fi
done

[ "${1:-}" = record ] || exit 0
export GOFLAGS=-trimpath # keeps local paths out of the baseline
for package in $(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... | grep -v /internal/ | cut -d/ -f4-); do
	"$tools/apidiff" -w ".ci/api/${package//\//.}.export" "./$package"
done
