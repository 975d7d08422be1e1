# Shared by check-systemd and check-kubernetes, which source it from the top of the checkout.

fail() { echo "${0##*/}: $*" >&2; exit 1; }
step() { echo "[${SECONDS} s] $*"; }
quietly() { local log; log=$("$@" 2>&1) || { echo "$log" >&2; fail "failed: $*"; }; }
guide() { scripts/deployment/guide "$@"; }

# await WHAT COMMAND...
await() {
  local what=$1 deadline=$((SECONDS + 120)) log
  shift
  until log=$("$@" 2>&1); do
    ((SECONDS < deadline)) || { echo "$log" >&2; fail "gave up waiting until $what"; }
    sleep 2
  done
  step "$what"
}

name=driftpeer-check-$$
base=driftpeer-base:bookworm
machines=()

# on MACHINE SCRIPT
on() { docker exec "$name-$1" bash -eo pipefail -c "$2"; }

# build TARGET: a stage of scripts/deployment/Dockerfile. Docker's cache keeps it for the next run.
build() {
  docker info >/dev/null 2>&1 || fail "no Docker engine answers"
  docker image inspect "$base" >/dev/null 2>&1 || scripts/make-base-image "$base"
  step "building the $1 image"
  git ls-files --cached --others --exclude-standard \
      pyproject.toml README.md peer deploy/systemd docs/deploy.md scripts/deployment/{Dockerfile,guide} |
    tar --create --files-from - --transform 's,^,checkout/,' |
    quietly docker build --file checkout/scripts/deployment/Dockerfile --build-arg "BASE_IMAGE=$base" \
      --target "$1" --tag "driftpeer-check:$1" -
}

# boot MACHINE TARGET PROGRAM DOCKER_FLAGS...
# It has no network, since even Docker's internal ones may have a default route. It may write
# to its own part of the cgroup tree. The host's /proc/sys stays read-only.
boot() {
  local machine=$1 target=$2 program=$3
  shift 3
  machines+=("$name-$machine")
  quietly docker run --detach --tty --name "$name-$machine" --hostname "$machine" --env container=docker \
    --network none --cap-add SYS_ADMIN --cap-add SYS_PTRACE --cgroupns private --security-opt seccomp=unconfined \
    --tmpfs /run:exec --volume "$PWD:/source:ro" "$@" "driftpeer-check:$target" bash -ec '
      findmnt --submounts --list --noheadings --output TARGET /sys/fs/cgroup | xargs -n1 mount -o remount,bind,rw
      exec "$0"' "$program"
  sleep 3
  on "$machine" true || fail "$machine did not boot: $(docker logs --tail 20 "$name-$machine" 2>&1)"
}

remove_machines() { ((${#machines[@]} == 0)) || docker rm --force --volumes "${machines[@]}" >/dev/null; }

client='python3 /source/scripts/deployment/client.py'

# start_load MACHINE ARGUMENTS: predictions, until `stop_load` finds that every one was answered.
start_load() {
  loaded=$1
  on "$loaded" "rm -f load.*; $client load $2 >load.log 2>&1 &"
  sleep 2
}
stop_load() {
  on "$loaded" 'touch load.stop; for _ in {1..60}; do [[ -s load.log ]] && break; sleep 0.5; done'
  local result
  result=$(on "$loaded" 'cat load.log')
  [[ $result =~ ^[1-9][0-9]*\ answered,\ 0\ failed$ ]] || fail "$1: $result"
  step "$1: $result"
}

# The schema change of docs/operations.md.
add_column() { printf 'printf "%s" >> %s' '\n[[schema.columns]]\nname = \"'"$2"'\"\nkind = \"number\"\n' "$1"; }
