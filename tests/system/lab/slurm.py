"""A Slurm cluster of one node with two GPUs, in a `SystemdGuest`."""

import re

from .systemd import SystemdGuest

# Not the host's name, so that a script which mistakes one for the other fails.
NODE = "gpu1"

SLURM_CONF = f"""
ClusterName=lab
SlurmctldHost=lab(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
# By default a job takes all the memory, and no second one can run.
SelectTypeParameters=CR_Core
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=60
BatchStartTimeout=300
NodeName={NODE} NodeHostname=lab NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:2
PartitionName=all Nodes={NODE} Default=YES
"""

GRES_CONF = "Name=gpu File=/dev/nvidia[0-1]\n"

START = """set -e
    hostname lab
    echo 127.0.0.1 localhost lab >/etc/hosts
    # Slurm resolves with AI_ADDRCONFIG, which finds nothing while 127.0.0.1 is the only address.
    busybox ip address add 127.0.0.2/8 dev lo
    echo ConstrainDevices=yes >/etc/slurm/cgroup.conf
    # Virtual consoles' numbers: they open, unless a device limit forbids it.
    mknod -m 666 /dev/nvidia0 c 4 62
    mknod -m 666 /dev/nvidia1 c 4 63
    systemctl start munge
    systemctl start slurmctld slurmd
"""


class Slurm:
    """Starts the cluster, with `settings` added to slurm.conf, and waits until its node is idle."""

    def __init__(self, guest: SystemdGuest, settings: str) -> None:
        self.guest = guest
        guest.write("/etc/slurm/slurm.conf", SLURM_CONF + settings)
        guest.write("/etc/slurm/gres.conf", GRES_CONF)
        guest.run(START)
        self.wait_for_node("IDLE")

    def restart(self, settings: str, gres_conf: str = GRES_CONF) -> None:
        """With these in place of what it was started with."""
        self.guest.write("/etc/slurm/slurm.conf", SLURM_CONF + settings)
        self.guest.write("/etc/slurm/gres.conf", gres_conf)
        self.guest.run("systemctl restart slurmctld slurmd")

    def node(self) -> tuple[str, str]:
        """Its state, such as IDLE+DRAIN, and its reason."""
        shown = self.guest.run(f"scontrol show node {NODE}").stdout
        reason = re.search(r"^   Reason=(.*) \[\w+@", shown, re.MULTILINE)
        return re.findall(r" State=(\S+)", shown)[0], reason[1] if reason else ""

    def update_node(self, settings: str) -> None:
        self.guest.run(f"scontrol update NodeName={NODE} {settings}")

    def job(self, job: str) -> dict[str, str]:
        return dict(re.findall(r"(\w+)=(\S*)", self.guest.run(f"scontrol show job {job}").stdout))

    def wait_for_node(self, state: str) -> None:
        self.wait_until(f"scontrol show node {NODE} | grep -F ' State={state} '")

    def wait_for_job(self, job: str, state: str) -> None:
        self.wait_until(f"scontrol show job {job} | grep -F ' JobState={state} '")

    def wait_until(self, condition: str) -> None:
        # Slurm's commands are expensive under emulation, so they are not repeated back to back.
        loop = f"until {{ {condition}\n}} >/dev/null 2>&1; do sleep 1; done"
        if self.guest.run("timeout 120 sh", stdin=loop.encode(), check=False).code:
            logs = self.guest.run("tail -n 30 /var/log/slurm/*; sinfo -R; squeue", check=False)
            raise self.guest.failure(f"`{condition}` never held\n{logs.stdout}{logs.stderr}")
