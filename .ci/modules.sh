# shellcheck shell=bash
# Sourced by the scripts beside it. It moves to the checkout's root, and makes
# $tmp, which is removed at exit.

set -euo pipefail
shopt -s nullglob inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export GOWORK=off

checkout=$PWD
root=$(go list -m)
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# The directories of the contrib modules.
contrib=()
for file in contrib/*/go.mod; do contrib+=("${file%/go.mod}"); done

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# serve_git REF makes the go command fetch this project from a local repository
# whose main is REF, as it would from the public one. The module cache and the git
# configuration are new ones in $tmp. The machine's cache is only read, as a proxy.
serve_git() {
	[[ $(git rev-parse --is-shallow-repository) == false ]] ||
		die "the clone is shallow, and versions are commits in its history; run git fetch --unshallow"
	git init --quiet --bare --initial-branch=main "$tmp/origin"
	git -C "$tmp/origin" fetch --quiet "$checkout" "$1:refs/heads/main"

	export GIT_CONFIG_GLOBAL=$tmp/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file
	git config --file "$GIT_CONFIG_GLOBAL" "url.file://$tmp/origin.insteadOf" "https://$root"
	GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
	# With -trimpath, the build cache still serves modules that have moved to $tmp.
	export GOPROXY GOPRIVATE=${root%/*} GOPATH=$tmp/go GOMODCACHE=$tmp/go/pkg/mod GOFLAGS='-modcacherw -trimpath'
}
