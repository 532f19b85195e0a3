"""A real one-node Slurm, in namespaces of its own that reach nothing but their own loopback."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.workflow.project import ROOT

PLUGIN = ROOT / ".venv" / "slurm-plugin"
# This Slurm has no accounting, and answers at once.
SLURM_FLAGS = [
    *("--profile", ROOT / "profiles" / "slurm"),
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
]

CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=20000 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""

# The daemons bind every address, and getaddrinfo wants one that is not 127.0.0.1.
# srun reads /etc/slurm whatever SLURM_CONF says; the bind mount leaves the host's as it is.
START = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount -t tmpfs tmpfs /run
mount --bind etc /etc/slurm
munged --force --key-file="$PWD/munge.key" --socket=/run/munge.socket --pid-file=/run/munge.pid \\
    --seed-file=/run/munge.seed --log-file="$PWD/munge.log"
slurmctld -D &
slurmd -D &
touch started
wait
"""


class Cluster:
    def __init__(self, pid):
        spaces = f"/proc/{pid}/ns"
        flags = {"net": "net", "mount": "mnt", "uts": "uts", "pid": "pid_for_children"}
        self.enter = ["nsenter", *(f"--{f}={spaces}/{name}" for f, name in flags.items())]

    def host(self, project):
        """Make this the machine on which a project's Snakemake starts."""
        project.launcher = [*self.enter, f"--wdns={project.folder}"]
        project.env["PYTHONPATH"] = str(PLUGIN)

    def ask(self, *command):
        return subprocess.run([*self.enter, *command], capture_output=True, text=True).stdout

    def jobs(self, project):
        """The fields of each of a project's jobs, as `scontrol` gives them, oldest first."""
        lines = self.ask("scontrol", "--oneliner", "show", "job").splitlines()
        jobs = [dict(w.split("=", 1) for w in line.split() if "=" in w) for line in lines]
        own = (job for job in jobs if job.get("WorkDir") == str(project.folder))
        return sorted(own, key=lambda job: int(job["JobId"]))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.1)
    return value


@contextmanager
def slurm(folder):
    if os.geteuid() or not all(map(shutil.which, ("slurmctld", "munged", "ip", "unshare"))):
        pytest.skip("needs root, and Debian's slurm-wlm, munge and iproute2")
    if not PLUGIN.exists():
        pytest.skip("needs the executor plugin, which `make test-all` installs")
    for name in ("etc", "state", "spool"):
        (folder / name).mkdir()
    (folder / "etc/slurm.conf").write_text(CONF.format(folder=folder))
    # A device for the scheduler to hand out. No job here computes on it.
    (folder / "etc/gres.conf").write_text("Name=gpu File=/dev/null\n")
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o400)
    spaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with (folder / "daemons.log").open("w") as log:
        daemons = subprocess.Popen(
            ["unshare", *spaces, "bash", "-ec", START], cwd=folder, stdout=log, stderr=log
        )
    try:
        wait_for((folder / "started").exists)
        cluster = Cluster(daemons.pid)
        wait_for(lambda: "idle" in cluster.ask("sinfo", "--noheader", "--format=%T"))
        yield cluster
    finally:
        # Ending the first process of a pid namespace ends all the others in it.
        daemons.kill()
        daemons.wait()
