"""Redis as companies run it: replicas, sentinels and a Cluster. All is on loopback, and ends with `cluster`."""

import contextlib
import socket
import threading

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator import Client
from orchestrator.embedded import server_binary
from tests.support.cluster import free_port, until

PRIMARY_NAME = "main"


def use(cluster, url):
    """Point the client, and every process that is started from now on, at `url`."""
    cluster.client.close()
    cluster.url = cluster.env["ORCHESTRATOR_REDIS_URL"] = url
    cluster.client = Client(url, namespace=cluster.env.get("ORCHESTRATOR_NAMESPACE"))


def eventually(condition, what, seconds=120):
    def holds():
        with contextlib.suppress(redis.RedisError):
            return condition()

    return until(holds, seconds, what)


class Server:
    def __init__(self, cluster, *config, sentinel=False, password=None):
        self._cluster, self._flags = cluster, ["--sentinel"] if sentinel else []
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        folder = cluster.folder / f"server-{self.port}"
        folder.mkdir()
        own = [] if sentinel else ['save ""', "repl-diskless-sync-delay 0"]
        secret = [f"requirepass {password}", *([] if sentinel else [f"masterauth {password}"])] if password else []
        self._config = folder / "redis.conf"
        self._config.write_text(
            "\n".join([f"port {self.port}", "bind 127.0.0.1", f"dir {folder}", *own, *secret, *config, ""])
        )
        self.redis = redis.Redis(
            "127.0.0.1", self.port, password=password, decode_responses=True, protocol=2, retry=Retry(NoBackoff(), 1)
        )
        self.start()

    def start(self):
        self.process = self._cluster.spawn(
            f"redis-{self.port}", [str(server_binary()), str(self._config), *self._flags]
        )
        eventually(self.redis.ping, "a server")

    def kill(self):
        self._cluster.kill(self.process)

    def replicas(self):
        """Those that are online and have just been heard from."""
        links = [value for name, value in self.redis.info("replication").items() if name.startswith("slave")]
        return sum(link["state"] == "online" and link["lag"] <= 1 for link in links if isinstance(link, dict))


class Link:
    """A relay in front of a server. It loses all that passes between the server and those who are in `cut`.

    A peer is "client", "sentinel", or the port that a replica announces.
    """

    def __init__(self, target):
        self.cut = set()
        self._target, self._damaged = target, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self):
        self.cut = set()
        for end in list(self._damaged):
            _hang_up(end)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as far:
            peer = ["client"]
            back = threading.Thread(target=self._copy, args=(far, near, near, peer), daemon=True)
            back.start()
            self._copy(near, far, near, peer)
            back.join()
        self._damaged.discard(near)

    def _copy(self, source, sink, near, peer):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if source is near and peer == ["client"]:
                    if b"\r\nsentinel-" in data[:100]:
                        peer[0] = "sentinel"
                    elif b"\r\nlistening-port\r\n" in data[:100]:
                        peer[0] = int(data.partition(b"listening-port")[2].split()[1])
                if peer[0] in self.cut:
                    self._damaged.add(near)
                if near not in self._damaged:
                    sink.sendall(data)
        _hang_up(source)
        _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Replicated:
    """Servers that each have a `link`, through which everybody reaches them. Use in a `with`."""

    def __init__(self, cluster, *config, replicas=2, sentinels=0, down_after_ms=1000, password=None):
        self.servers = []
        for _ in range(replicas + 1):
            server = Server(cluster, *config, password=password)
            server.link = Link(server.port)
            server.redis.config_set("replica-announce-port", server.link.port)
            if self.servers:
                server.redis.replicaof("127.0.0.1", self.servers[0].link.port)
            server.redis.config_rewrite()
            self.servers.append(server)
        first = self.servers[0]
        eventually(lambda: first.replicas() == replicas, "the replicas")
        watch = [
            f"sentinel monitor {PRIMARY_NAME} 127.0.0.1 {first.link.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {PRIMARY_NAME} {down_after_ms}",
            f"sentinel failover-timeout {PRIMARY_NAME} 5000",
            *([f"sentinel auth-pass {PRIMARY_NAME} {password}"] if password else []),
        ]
        self.sentinels = [Server(cluster, *watch, sentinel=True) for _ in range(sentinels)]
        secret, hosts = f":{password}@" if password else "", ",".join(one.address for one in self.sentinels)
        if sentinels:
            self.url = f"redis+sentinel://{secret}{hosts}/{PRIMARY_NAME}"
            self.await_whole()
        else:
            self.url = f"redis://{secret}127.0.0.1:{first.link.port}/0"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.link.close()

    def primary(self):
        """The one that every sentinel names, or None while they differ."""
        ports = {one.redis.sentinel_master(PRIMARY_NAME)["port"] for one in self.sentinels}
        return next((server for server in self.servers if ports == {server.link.port}), None)

    def isolate(self, server):
        """From the other servers and the sentinels. Clients still reach it."""
        server.link.cut = {"sentinel", *(other.link.port for other in self.servers)}

    def await_successor(self, old):
        return eventually(lambda: (new := self.primary()) is not old and new, "a new primary")

    def is_whole(self):
        """Whether every replica follows the primary, and every sentinel knows that."""

        def knows_all(sentinel):
            replicas = sentinel.redis.sentinel_slaves(PRIMARY_NAME)
            linked = [one for one in replicas if one["flags"] == "slave" and one["master-link-status"] == "ok"]
            about = sentinel.redis.sentinel_master(PRIMARY_NAME)
            met = about["num-other-sentinels"] == len(self.sentinels) - 1
            return met and about["flags"] == "master" and len(linked) == len(self.servers) - 1

        primary = self.primary()
        return primary and primary.replicas() == len(self.servers) - 1 and all(map(knows_all, self.sentinels))

    def await_whole(self):
        eventually(self.is_whole, "the replicas and the sentinels")


class Sharded:
    """A Redis Cluster of three primaries. Its URL names only the first."""

    def __init__(self, cluster):
        self._cluster, self.nodes = cluster, []
        for number in range(3):
            slots = [number * 16384 // 3, (number + 1) * 16384 // 3 - 1]
            self.add_node().redis.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
        self.url = f"redis+cluster://{self.nodes[0].address}"
        for node in self.nodes:
            eventually(lambda node=node: "state:ok" in _cluster(node, "INFO"), "the Cluster")

    def add_node(self):
        bus = free_port()
        node = Server(self._cluster, "cluster-enabled yes", f"cluster-port {bus}", "cluster-node-timeout 3000")
        node.id = _cluster(node, "MYID")
        _cluster(node, "SET-CONFIG-EPOCH", len(self.nodes) + 1)
        for other in self.nodes:
            _cluster(other, "MEET", "127.0.0.1", node.port, bus)
        self.nodes.append(node)
        return node

    def add_replica(self, primary):
        node = self.add_node()
        eventually(lambda: _cluster(node, "REPLICATE", primary.id), "the nodes to meet")
        eventually(primary.replicas, "the replica")
        for other in self.nodes:
            eventually(lambda other=other: node.id in str(_cluster(other, "REPLICAS", primary.id)), "word of it")
        return node

    def slot(self, key):
        return _cluster(self.nodes[0], "KEYSLOT", key)

    def owner(self, slot):
        (port,) = [nodes[0][1] for low, high, *nodes in _cluster(self.nodes[0], "SLOTS") if low <= slot <= high]
        return next(node for node in self.nodes if node.port == port)

    def move(self, slot, source, target, after_each_key=lambda: None):
        """The steps that `redis-cli --cluster reshard` takes, one key at a time."""
        _cluster(target, "SETSLOT", slot, "IMPORTING", source.id)
        _cluster(source, "SETSLOT", slot, "MIGRATING", target.id)
        while keys := _cluster(source, "GETKEYSINSLOT", slot, 1):
            source.redis.migrate("127.0.0.1", target.port, keys, 0, 60_000)
            after_each_key()
        for node in dict.fromkeys([target, source, *self.nodes]):
            _cluster(node, "SETSLOT", slot, "NODE", target.id)


def _cluster(node, *words):
    return node.redis.execute_command("CLUSTER", *words)
