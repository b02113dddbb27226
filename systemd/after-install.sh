#!/bin/sh
# Runs after the .deb or the .rpm is unpacked. It starts monitoring, and changes no kernel setting.
set -e

# dpkg passes `configure` and the old version, if any. rpm passes how many versions are installed.
case "$1:${2:-}" in
configure: | 1:) first_install=yes ;;
configure:* | [2-9]:) first_install= ;;
*) exit 0 ;;
esac

getent passwd steadyd >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir /nonexistent \
        --shell /usr/sbin/nologin --comment "steadyd GPU node monitor" steadyd

# An image that is being built has no systemd running, and starts the unit when it boots.
if [ -n "$first_install" ] && command -v systemctl >/dev/null; then
    systemctl enable --quiet steadyd.service
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart steadyd.service steadyd-enforce.service ||
        echo "steadyd did not restart: see systemctl status steadyd" >&2
    # After a removal without a purge the unit is still enabled, and this is an upgrade to dpkg.
    if systemctl is-enabled --quiet steadyd.service; then
        systemctl start steadyd.service || echo "steadyd did not start: see systemctl status steadyd" >&2
    fi
fi
