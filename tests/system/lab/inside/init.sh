#!/bin/busybox sh
# The LAB_* variables come from the kernel command line.
set -e
export PATH=/bin:/sbin:/usr/bin:/usr/sbin
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /mnt /run /tmp /var/lib /data
chmod 755 /
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tracefs tracefs /sys/kernel/tracing
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm

# A plain mount would hide the files that a test put there.
for dir in /run /tmp /var/lib; do
    mount -t tmpfs tmpfs /mnt
    cp -a $dir/. /mnt
    mount -o move /mnt $dir
    chmod 755 $dir
done
chmod 1777 /tmp
mkdir -m 1777 /run/lab

cd /sys/fs/cgroup
if [ "$LAB_CGROUP" = v2 ]; then
    mount -t cgroup2 cgroup2 "$PWD"
    echo +cpu +cpuset +io +memory +pids >"$PWD/cgroup.subtree_control"
else
    mount -t tmpfs -o mode=755 tmpfs "$PWD"
    cd "$PWD"
    for controllers in cpu,cpuacct cpuset memory blkio freezer pids; do
        mkdir $controllers
        # Debian's 6.12 is built without the v1 cpuset and memory controllers.
        mount -t cgroup -o $controllers cgroup $controllers || rmdir $controllers
    done
    ln -s cpu,cpuacct cpu
    ln -s cpu,cpuacct cpuacct
    mkdir systemd
    mount -t cgroup -o none,name=systemd cgroup systemd
    if [ "$LAB_CGROUP" = hybrid ]; then
        mkdir unified
        mount -t cgroup2 cgroup2 unified
    fi
fi
cd /

hostname lab
ip link set lo up

if [ -e /modules/load ]; then
    sh -e /modules/load
    rm -r /modules
fi

# Disks are probed in parallel, so their numbers change from boot to boot.
link_disk() {
    until serial=$(grep -ls "^$1" /sys/block/nvme*/device/serial) &&
        disk=$(echo "$serial" | cut -d/ -f4) && [ -b "/dev/$disk" ]; do
        sleep 0.05
    done
    ln -s "$disk" "/dev/$1"
}
if [ "$LAB_SWAP" != 0 ]; then
    link_disk swap
    mkswap /dev/swap >/dev/null
    swapon /dev/swap
fi
if [ "$LAB_DATA" != 0 ]; then
    link_disk data
    mount -t ext4 -o noatime /dev/data /data
fi

# When the kernel patches code that another CPU is running, QEMU can keep the temporary breakpoint,
# and the guest panics. So the other CPUs start last, and a group that stays holds in place the
# patches that the first cgroup and the first quota bring.
if [ -e /sys/devices/system/cpu/cpu1 ]; then
    if [ "$LAB_CGROUP" = v2 ]; then
        mkdir /sys/fs/cgroup/patched
        echo 100000 >/sys/fs/cgroup/patched/cpu.max
    fi
    for online in /sys/devices/system/cpu/cpu[1-9]*/online; do
        echo 1 >"$online"
    done
fi

exec env -i PATH=$PATH HOME=/tmp agent /dev/ttyS1 "$LAB_CLOCK"
