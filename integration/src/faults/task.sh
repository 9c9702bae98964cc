#!/bin/sh
# Every task of a fault run. It notes when it starts and how it ends, by the clock that all the hosts share.
PATH=/usr/bin:/bin
runs="${0%/*}/runs"
started=0

note() {
    read -r now _ </proc/uptime
    [ "$1" != start ] || started=$now
    echo "$1 $now $started $NOMAD_ALLOC_ID $NOMAD_JOB_ID $NOMAD_ALLOC_INDEX $NODE $NOMAD_MEMORY_LIMIT" \
        "${NOMAD_PORT_main:-0} $STAMP" >>"$runs"
}

# It exits 0, as a task that shuts down in good order does, though its work is not done.
trap 'note signal; exit 0' TERM
note start
sleep "$LIFE" &
wait
trap '' TERM
note "$CODE"
exit "$CODE"
