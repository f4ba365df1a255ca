"""A real SLURM of two nodes, in namespaces where loopback is the only network."""

import os
import shlex
import shutil
import sys

from harness import can_unshare, wait_until

PATH = f"{os.environ['PATH']}:/usr/sbin"

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={dir}/munge.socket,cred_expire=5
StateSaveLocation={dir}/state
SlurmctldPidFile={dir}/controller.pid
SlurmctldLogFile={dir}/controller.log
SlurmdSpoolDir={dir}/%n
SlurmdPidFile={dir}/%n.pid
SlurmdLogFile={dir}/%n.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2
PartitionName=all Nodes=one,two Default=YES State=UP
"""
# SLURM's address look-ups fail unless loopback has a second address.
START = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
munged -F -f --key-file key --socket $PWD/munge.socket --pid-file munge.pid --seed-file seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D -N one &
slurmd -D -N two &
touch ready
wait
"""
# Ray's own command. It joins a second node only in cluster mode, in which it would look for the
# machine's outward address. So it is given that address, and its processes keep to loopback.
RAY = """#!{python}
import os
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
from ray._private import services
from ray.scripts import scripts
from guild_raytune.compat.ray import local_ray
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
local_ray.skip_dashboard()
local_ray.start_quickly(needs_runtime_envs=True)
scripts.main()
"""


def what_is_missing():
    programs = ("sbatch", "slurmctld", "slurmd", "munged", "ip", "nsenter")
    if absent := [name for name in programs if not shutil.which(name, path=PATH)]:
        return f"it needs SLURM, and {absent[0]} is not installed"
    if os.geteuid() or not can_unshare("--net", "--uts"):
        return "SLURM's daemons need root, and a network namespace"
    return None


class Slurm:
    """Its processes are the project's, and so end with it."""

    def __init__(self, project):
        self._project, folder = project, project.temp / "slurm"
        folder.mkdir()
        (folder / "slurm.conf").write_text(CONFIGURATION.format(dir=folder))
        (folder / "key").write_bytes(os.urandom(32))
        (folder / "ray").write_text(RAY.format(python=sys.executable))
        (folder / "ray").chmod(0o755)
        project.env |= {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{folder}:{project.env['PATH']}:/usr/sbin",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with (folder / "daemons.log").open("w") as log:
            command = ["unshare", "--net", "--uts", "sh", "-ec", START]
            daemons = project.spawn(command, cwd=folder, stdout=log)
        wait_until((folder / "ready").exists, "SLURM to start", 30)
        self._inside = ["nsenter", f"--target={daemons.pid}", "--net", "--uts"]
        wait_until(lambda: self.run("sinfo -h -o '%D %t'", None) == "2 idle", "its nodes", 60)

    def run(self, command, fails=False):
        process = self._project.spawn([*self._inside, *shlex.split(command)])
        return self._project.finish(process, fails).strip()

    def submit(self, arguments):
        return self.run(f"sbatch --parsable {arguments}")

    def state(self, job):
        return self.run(f"squeue -h -t all -j {job} -o %T")

    def output(self, job):
        path = self._project.dir / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def wait(self, job):
        """Returns the state in which it ends."""
        ends = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
        wait_until(lambda: self.state(job) in ends, f"job {job} to end")
        return self.state(job)
