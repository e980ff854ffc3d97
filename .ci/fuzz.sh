#!/usr/bin/env bash
# Runs every fuzz target in turn. Inputs that fail are kept in testdata/fuzz, beside the target.
#
# usage: fuzz.sh LENGTH    such as 5m, or 1000x for so many inputs
set -euo pipefail
cd "$(dirname "$0")/.."

length=$1
grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' . | sort | while IFS=: read -r file target; do
	echo "${target#func }"
	go test -vet=off -run '^$' -fuzz "^${target#func }\$" -fuzztime "$length" -fuzzminimizetime 1s "$(dirname "$file")"
done
