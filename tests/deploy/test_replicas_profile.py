"""The profile `replicas` of docker-compose.yml as plain processes, with only addresses and folders changed."""

import re
import shutil

import pytest
import redis

from tests.deploy.stack import services
from tests.servers.rig import approve_one, doctor, hosting
from tests.support.cluster import ROOT, free_port, until
from tests.support.servers import eventually, use

PASSWORDS = {"REDIS_PASSWORD": "r3d1s", "POSTGRES_PASSWORD": "unused", "FLOWER_PASSWORD": "unused"}


@pytest.mark.skipif(not all(map(shutil.which, ("redis-server", "redis-cli"))), reason="Redis is not on PATH")
def test_it_fails_over_and_a_restart_keeps_the_new_primary():
    block = re.search(r"^COMPOSE_PROFILES=.*?```", (ROOT / "docs/deploying.md").read_text(), re.M | re.S)[0]
    variables = PASSWORDS | dict(re.findall(r"^(\w+)=(.*)", block, re.M))
    written = services(variables)
    names = ["redis", *(name for name in written if variables["COMPOSE_PROFILES"] in written[name].get("profiles", ()))]
    ports = {name: free_port() for name in names}

    with hosting(replicas=variables["ORCHESTRATOR_REPLICAS"]) as c:

        def local(name, text):
            text = re.sub(r"\b(redis|sentinel-\d)([: ])2?6379", lambda m: f"127.0.0.1{m[2]}{ports[m[1]]}", text)
            text = re.sub(r"(?<=-p )2?6379", str(ports[name]), text).replace("$$", "$")
            return re.sub(r"^(redis|replica-\d)$", "127.0.0.1", text).replace("/data", str(c.folder / name))

        def environment(name):
            return {key: local(name, value) for key, value in written[name]["environment"].items()}

        def start(name):
            (c.folder / name).mkdir(exist_ok=True)
            command = [local(name, word) for word in written[name]["command"]]
            place = f" --bind 127.0.0.1 --port {ports[name]} --dir {c.folder / name}"
            if command[0] == "sh":
                command[-1] = command[-1].rstrip() + place
            process = c.spawn(name, command + (place.split() if name == "redis" else []), **environment(name))
            check = ["sh", "-c", local(name, written[name]["healthcheck"]["test"][1])]
            until(lambda: c.spawn("check", check, **environment(name)).wait() == 0, what=f"{name} to be healthy")
            return process

        def role(name):
            with redis.Redis("127.0.0.1", ports[name], password="r3d1s", decode_responses=True) as server:
                return server.role()

        def knows_all(name):
            with redis.Redis("127.0.0.1", ports[name], password="r3d1s") as sentinel:
                about = sentinel.sentinel_master("main")
            return (about["num-slaves"], about["num-other-sentinels"]) == (2, 2)

        processes = {name: start(name) for name in names if "sentinel" not in name}
        eventually(lambda: len(role("redis")[2]) == 2, "the replicas")
        processes |= {name: start(name) for name in names if "sentinel" in name}
        use(c, local("redis", written["worker"]["environment"]["ORCHESTRATOR_REDIS_URL"]))
        c.worker(1)
        eventually(lambda: all(knows_all(name) for name in names if "sentinel" in name), "the sentinels")
        assert {text.split(":")[0] for text in doctor(c).values()} == {"ok"}

        c.kill(processes["redis"])
        (promoted,) = eventually(lambda: [n for n in names[1:] if role(n)[0] == "master"], "a new primary")
        eventually(lambda: role(promoted)[2], "its replica")
        approve_one(c)
        c.kill(processes[promoted])
        start(promoted)
        assert role(promoted)[0] == "master"
