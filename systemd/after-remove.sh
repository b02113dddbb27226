#!/bin/sh
# Runs after dpkg has removed the package's files. The user stays, as it may still own files.
set -e

if [ "$1" = purge ]; then
    rm -rf /var/lib/steadyd /run/steadyd
    # A mount point is emptied, and stays.
    rm -rf /var/lib/steadyd-history || true
    rm -f /etc/systemd/system/multi-user.target.wants/steadyd.service \
        /etc/systemd/system/multi-user.target.wants/steadyd-enforce.service
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi
