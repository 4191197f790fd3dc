from orchestrator.authoring.instance import current
from tests.faults import rig


def now():
    """When the running node was leased, on the engine's clock."""
    return current.get().host.lease.now / 1000


def limit(client, name):
    return next(found for found in client.limits() if found.name == name)


def load(client, name):
    found = limit(client, name)
    return found.running, found.waiting


def shown(h, run, name):
    """The executions of that name, as commands and pages get them."""
    views, found, ahead = h._deployment_.views, [], ["root"]
    while ahead:
        children = views.children(run.id, ahead.pop(), limit=1000)
        found += children
        ahead += [child.id for child in children if child.children]
    return [x for x in found if x.name == name]


def assert_nothing_is_held(h):
    h.skip()
    assert {(found.running, found.waiting) for found in h.limits()} == {(0, 0)}
    rig.assert_at_rest(h)
