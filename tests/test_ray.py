"""Batches on a two-node Ray cluster on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from avatartex.tests.fake_comfy import fake_comfy

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_initial_delay_ms": "0",
    "OMP_NUM_THREADS": "1",  # sums, and so the last bit, depend on it
}


def start(*arguments, env=None, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | ENVIRONMENT | (env or {}), text=True, **pipes)


def finish(process):
    try:
        return process.communicate(timeout=600)[1], process.returncode
    finally:
        process.kill()


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("ray")
    with start("-m", "avatartex.tests.ray_cluster", stdin=subprocess.PIPE, stderr=None) as process:
        process.address = process.stdout.readline().strip()
        assert process.address.startswith("127.0.0.1:")
        yield process


def contents(folder):
    files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    reports = {name: json.loads(files[name]) for name in files if name.name == "report.json"}
    return files | {
        name: report | {"stages": list(report.get("stages", []))} for name, report in reports.items()
    }


def test_each_worker_has_its_own_server_and_a_dead_one_is_left_out(cluster, tmp_path):
    served = {"a": [], "b": []}

    def server(name):
        def render(workflow):
            served[name].append(item := workflow["1"]["inputs"]["item"])
            while not all(served.values()):  # neither finishes before the other has started
                time.sleep(0.05)
            return "1", "item.txt", str(item).encode()

        return fake_comfy(render)

    with server("gone") as gone:
        pass
    (tmp_path / "flow.json").write_text(json.dumps({"1": {"class_type": "Counter", "inputs": {"item": 0}}}))
    with server("a") as a, server("b") as b:
        arguments = [tmp_path / "flow.json", "--count", 20, "--input", "1.item", "-o", tmp_path / "out"]
        servers = ["--server", a, "--server", gone, "--server", b]
        errors, status = finish(
            start("-m", "avatartex", "queue", *arguments, *servers, "--ray", cluster.address)
        )
    assert status == 0, errors
    assert sorted(served["a"] + served["b"]) == list(range(20))
    assert [path.read_text() for path in sorted(tmp_path.glob("out/*/item.txt"))] == list(map(str, range(20)))


def test_a_missing_token_is_named(cluster, tmp_path, portrait):
    arguments = ["reconstruct", portrait, "-o", tmp_path, "--ray", cluster.address]
    guarded = {"RAY_AUTH_MODE": "token", "HOME": str(tmp_path)}
    errors, status = finish(start("-m", "avatartex", *arguments, env=guarded))
    assert status == 1 and "ray get-auth-token" in errors and "Traceback" not in errors


def test_with_a_node_killed_midway_the_heads_equal_those_of_one_process(cluster, tmp_path, models, portrait):
    (tmp_path / "in").mkdir()
    for number in range(4):
        Image.open(portrait).rotate(3 * number).save(tmp_path / "in" / f"{number}.png")
    (tmp_path / "in" / "broken.png").write_text("no picture")
    command = [
        "-m",
        "avatartex",
        "reconstruct",
        tmp_path / "in",
        "--size",
        64,
        "--models",
        models,
        "--device",
        "cpu",
    ]
    assert finish(start(*command, "-o", tmp_path / "here"))[1] == 1

    run = start(*command, "-o", tmp_path / "there", "--ray", cluster.address, "--workers", 2)
    assert "->" in run.stdout.readline()
    print("kill", file=cluster.stdin, flush=True)
    errors, status = finish(run)
    assert status == 1 and "A worker died on" in errors and "1 of 5 failed" in errors, errors
    assert Path("3/head.glb") in contents(tmp_path / "here")
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
