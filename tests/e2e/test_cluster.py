"""A real two-node Ray on loopback. Its worker node cannot see the project or the Guild home."""

import contextlib
import json
import re
import socket
import sys

import psutil
import pytest
from harness import Project, can_unshare, wait_until

pytestmark = pytest.mark.skipif(
    not can_unshare("--mount"), reason="hiding folders needs a mount namespace"
)

# `ray start` joins no second node on loopback, so this starts one as Ray's own test clusters do.
NODE = """
import json, signal, sys
from guild_raytune.compat.ray import local_ray
local_ray.stay_on_loopback()
local_ray.skip_dashboard()
local_ray.start_quickly(needs_runtime_envs=True)
from ray._private.node import Node
from ray._private.parameter import RayParams
settings = json.loads(sys.argv[1])
shared = {"object_store_memory": 200 << 20, "resources": {"TPU": 0}, "include_dashboard": False}
ports = {"dashboard_agent_listen_port": 0, "min_worker_port": 0, "max_worker_port": 0}
node = Node(RayParams(**shared, **ports, **settings), head="gcs_address" not in settings)
print("the node is up")
signal.pause()
"""
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "c1u5ter" * 8}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    def __init__(self, root):
        self.machine = Project(root / "cluster")
        self.machine.env |= TOKEN | {"ON_NODE": "yes", "RAY_health_check_period_ms": "500"}
        self.machine.env |= {"RAY_health_check_initial_delay_ms": "0"}
        self.hidden = root / "hidden"
        self.hidden.mkdir()
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.head = self._start(gcs_server_port=self.port, num_cpus=1, num_gpus=0)

    def _start(self, prefix=(), **settings):
        node = self.machine.spawn([*prefix, sys.executable, "-uc", NODE, json.dumps(settings)])
        lines = []
        while "the node is up" not in "".join(lines[-1:]):
            lines.append(node.stdout.readline())
            assert lines[-1], "".join(lines)
        return node

    def add_blind_node(self):
        hide = f'mount -t tmpfs none {self.hidden} && exec "$@"'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "-"]
        # The nodes share a folder of logs, which the head's monitor reads already.
        return self._start(
            prefix, gcs_address=self.address, num_cpus=2, num_gpus=2, include_log_monitor=False
        )

    def kill(self, node):
        parent = psutil.Process(node.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def assert_nothing_of_ours_runs(self):
        def ours():
            names = ("TrialActor", "RemoteNode", "guild_raytune.runner", "curve.py", "sleep 1000")
            return [p for name in names for p in self.machine.processes_named(name)]

        wait_until(lambda: not ours(), "our processes to leave the cluster", 60)
        wait_until(lambda: not list(self.machine.temp.glob("rt*")), "scratch folders to go", 60)


@pytest.fixture(scope="module")
def clusters():
    made = []
    yield made
    for each in made:
        each.machine.close()


@pytest.fixture
def cluster(clusters, tmp_path_factory):
    """Tests share one, until a test has killed its head."""
    if not clusters or clusters[-1].head.poll() is not None:
        clusters.append(made := Cluster(tmp_path_factory.mktemp("cluster")))
        made.blind = made.add_blind_node()
    return clusters[-1]


@pytest.fixture
def project(cluster, request):
    made = Project(cluster.hidden / request.node.name)
    made.env |= TOKEN | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    made.gates = cluster.machine.gates / request.node.name
    made.gates.mkdir()
    made.env["GATES"] = str(made.gates)
    made.options = {"address": cluster.address, "pass-env": "GATES"}
    yield made
    made.close()


def is_remote(trial):
    return trial.get("env")["RUN_DIR"] != str(trial.dir)


def test_trials_run_on_both_nodes(project, cluster):
    project.write("small.txt", "it travelled")
    project.define(
        "holds.py",
        {"x": [3, 1, 2], "together": 3},
        raytune=project.options | {"pass-env": "GATES,HF_TOKEN"},
        requires=[{"file": "small.txt"}],
        env={"FROM_OP": "1", "HOME": "/nowhere"},
        exec="sh -c 'cat small.txt && python holds.py'",
    )
    console = project.guild("run op", {"HF_TOKEN": "hf_0123456789", "NOT_PASSED": "1"})
    assert "3 at a time on 3 CPUs and 2 GPUs" in console
    assert sorted(map(is_remote, project.trials)) == [False, True, True]
    assert len({trial.get("node") for trial in project.trials}) == 2
    for trial in project.trials:
        env = trial.json("seen.json")["env"]
        assert (env["HF_TOKEN"], env["FROM_OP"], env["ON_NODE"]) == ("hf_0123456789", "1", "yes")
        assert (env["HOME"], env["CUDA_VISIBLE_DEVICES"]) == (str(cluster.machine.user_home), "")
        assert not [name for name in env if name.startswith("RAY_") or name == "NOT_PASSED"]
        assert (trial.output, trial.values()) == ("it travelled\n", [trial.flags["x"]])
    logs = [
        path for path in cluster.machine.temp.glob("ray/session_latest/logs/**/*") if path.is_file()
    ]
    assert logs
    assert not [path for path in logs if b"hf_0123456789" in path.read_bytes()]
    cluster.assert_nothing_of_ours_runs()


def test_a_command_has_its_config_file_and_gpus_are_spread(project):
    project.add("holds.py", "flags.py").write("base.json", '{"x": 0, "together": 0}')
    command = "cmd='sh -c \"cat base.json && python holds.py\"' pass-as=config:base.json"
    options = " ".join(f"-Fo {name}={value}" for name, value in project.options.items())
    project.guild(
        f"run raytune:command {command} x=[1,2] together=2 {options} -Fo gpus-per-trial=0.25"
    )
    assert [json.loads(trial.output)["x"] for trial in project.trials] == [1, 2]
    assert all(map(is_remote, project.trials))
    assert sorted(trial.json("seen.json")["devices"] for trial in project.trials) == ["0", "1"]


def test_a_tensorboard_folder_names_the_objective_on_a_remote_node(project):
    project.define("two_folders.py", {"x": [2]}, raytune=project.options | {"gpus-per-trial": 1})
    project.guild("run op --minimize logs/val#loss")
    assert (is_remote(project.best), project.best.data["last"]) == (True, 0.5)


def test_what_cannot_work_is_refused(project):
    project.define("curve.py", {"x": [1, 2]}, raytune=project.options)
    assert "no Ray cluster answers" in project.refused(
        f"run op -Fo address=127.0.0.1:{free_port()}"
    )
    assert "did not accept this machine" in project.refused("run op", {"RAY_AUTH_TOKEN": "wrong"})
    assert "the most on one are 2 CPUs and 2 GPUs" in project.refused("run op -Fo cpus-per-trial=3")
    project.write("data/rows.txt", "")
    assert "data, which the node" in project.refused("run op -Fo link=data")
    assert "on a cluster Ray does that" in project.refused("run op -Fo pin-cpus=yes")

    project.write("../libraries/only_here.py", "")
    project.write("curve.py", "import only_here")
    message = project.refused("run op", {"PYTHONPATH": str(project.dir.parent / "libraries")})
    assert "lacks the Python module only_here" in message

    with (project.dir / "large.bin").open("wb") as file:
        file.truncate(101 << 20)
    project.define(
        "curve.py", {"x": [1, 2]}, raytune=project.options, requires=[{"file": "large.bin"}]
    )
    assert "large.bin is over 100 MB, too large to send, and is missing" in project.refused(
        "run op"
    )
    assert project.trials == []


def test_a_scripts_own_tuner(project, cluster):
    project.write(
        "tuner.py",
        """
        import ray
        from ray import tune
        ray.init()
        def train(config):
            print("mine is", config["x"])
            return {"loss": config["x"]}
        tune.run(train, config={"x": tune.grid_search([1, 2, 3])}, metric="loss", mode="min")
        """,
    )
    project.write("guild.yml", "op: {exec: python tuner.py}")
    (project.temp / "ray").mkdir()
    (project.temp / "ray/ray_current_cluster").write_text(cluster.address)  # as `ray start` does
    project.guild("run op")
    assert project.search.get("resources")["gpus"] == 2
    assert [trial.output for trial in project.trials if trial.flags["x"] == 2] == ["mine is 2\n"]
    assert project.best.values() == [1]


def test_a_trial_that_resumes_itself_gets_its_files_back(project):
    options = project.options | {"gpus-per-trial": 1, "num-gpus": 1}
    project.define("restarts.py", {"kind": ["resumes-uncounted"]}, raytune=options)
    search = project.start("run op --minimize loss")
    wait_until(lambda: [trial for trial in project.trials if "at the gate" in trial.output])
    project.guild(f"stop -y {project.search.id}")
    project.finish(search, fails=True)
    project.open_gate()
    console = project.guild(f"run --restart {project.search.id}")
    assert (is_remote(project.best), len(project.best.values())) == (True, 6)
    assert (project.best.dir / "log.txt").read_text() == "1 2 3 4 5 6 "
    assert "Files were lost" not in console

    flags = {"kind": ["needs-clean"], "fails": 1}
    project.define("restarts.py", flags, raytune=options | {"retries": 1})
    project.guild("run op --minimize loss")
    logs = sorted(project.best.dir.rglob("log.txt"))
    assert [path.read_text() for path in logs] == ["1 2 3 4 ", "1 2 3 4 5 6 "]


def start_gated(project, count):
    flags = {"x": [1, 2, 3], "steps": 4, "gate_at": 3, "save_every": 1, "grandchild": 1}
    project.define("curve.py", flags, raytune=project.options | {"retries": -1})
    search = project.start("run op")
    wait_until(lambda: sum("at the gate" in trial.output for trial in project.trials) == count)
    return search


def assert_whole(project):
    assert len(project.trials) == 3
    for x, trial in project.by("x").items():
        assert trial.scalars["loss"] == [(step, x + 1 / step) for step in (1, 2, 3, 4)]
        assert trial.output.count("starting after step 0") == 1


def test_killing_the_search_leaves_the_cluster_clean(project, cluster):
    search = start_gated(project, 3)
    assert [t.data["attempts"][0]["forked"] for t in project.trials if is_remote(t)] == [True] * 2
    project.processes_named("operations.search")[-1].kill()
    project.finish(search, fails=True)
    cluster.assert_nothing_of_ours_runs()
    project.open_gate()
    project.guild(f"run --restart {project.search.id}")
    assert_whole(project)


def test_a_node_that_joins_late_shares_its_gpus(project, cluster):
    options = project.options | {"gpus-per-trial": 0.5}
    project.define("holds.py", {"x": [1, 2, 3, 4], "together": 4}, raytune=options)
    search = project.start("run op")
    wait_until(lambda: [trial.status for trial in project.trials].count("running") == 2)
    late = cluster.add_blind_node()
    project.finish(search)
    cluster.kill(late)
    assert sorted(trial.json("seen.json")["devices"] for trial in project.trials) == list("0011")


def test_a_lost_node_and_then_a_lost_head(project, cluster):
    search = start_gated(project, 3)
    cluster.kill(cluster.blind)
    wait_until(lambda: [trial.status for trial in project.trials].count("pending") == 2)
    project.open_gate()
    console = project.finish(search)
    assert console.count("lost its Ray worker; trying again") == 2
    assert re.search(r"Files were lost with a node: \w{8} \w{8} lack", console)
    assert_whole(project)

    (project.gates / "gate").unlink()
    earlier = project.search
    search = project.start("run op")
    wait_until(
        lambda: project.search != earlier and [t for t in project.trials if "gate" in t.output]
    )
    cluster.kill(cluster.head)
    console = project.finish(search, fails=True)
    assert "is gone" in console
    assert "Resume with" in console
    project.open_gate()
    project.guild(f"run --restart {project.search.id} -Fo address=null -Fo pass-env=null")
    assert_whole(project)
