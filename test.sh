#!/bin/sh
# Tests every module of the repository, each on its own. Arguments go to "go test".
set -eu
cd "$(dirname "$0")"
export GOWORK=off
for mod in $(find . -name go.mod | sort); do
	(cd "$(dirname "$mod")" && go test "$@" ./...)
done
