#!/bin/sh
# A Slurm prolog that drains the node only for a GPU that is unfit for work.
#
# Any non-zero exit drains the node. So drift, a timeout, a missing steadyd and steadyd's own
# errors all let the job start. Arguments are passed on to `steadyd check`.

# Slurm gives a prolog no PATH.
PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin

report=$(timeout --kill-after=2 "${STEADYD_PROLOG_SECONDS:-10}" \
    "${STEADYD:-steadyd}" check --fail-on critical "$@" </dev/null 2>&1)
status=$?

# Status 1 alone could come from a wrapper or the loader, so the finding must be there too.
if [ "$status" -eq 1 ] && printf '%s\n' "$report" | grep -q '^critical '; then
    printf '%s\n' "$report" >&2
    exit 1
fi
if [ "$status" -ne 0 ]; then
    echo "steadyd check gave no verdict (status $status); letting the job start" >&2
fi
exit 0
