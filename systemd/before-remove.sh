#!/bin/sh
# Runs before the package's files go. Stopping the enforcer undoes nothing.
set -e

# dpkg passes `remove`. rpm passes how many versions will be left, and has no purge to follow.
case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac

if [ -d /run/systemd/system ]; then
    systemctl stop steadyd.service steadyd-enforce.service
fi
if [ "$1" = 0 ] && command -v systemctl >/dev/null; then
    systemctl disable --quiet steadyd.service steadyd-enforce.service
fi
if grep -qs '"original"' /var/lib/steadyd/journal.jsonl; then
    echo "Settings that steadyd changed stay as they are until the next boot." >&2
fi
