import sys

from celery import Celery

from orchestrator.celery import install
from tests.integration.sending import FLOWS, result, sender
from tests.support.cluster import Cluster, until

APP = "tests.integration.team_app"


def test_installing_changes_no_setting_and_adds_nothing_to_other_apps():
    with Celery(set_as_current=False) as app, Celery(set_as_current=False) as other:
        install(app)
        assert dict(app.conf) == dict(other.conf)
        assert app.tasks.keys() - other.tasks.keys() == {"orchestrator.execute"}
        assert app.tasks["celery.accumulate"].acks_late is False


def test_a_teams_worker_runs_its_own_tasks_and_flows():
    with Cluster([FLOWS], fsync="no") as c:
        command = [sys.executable, "-m", "celery", "-A", APP, "worker", "--hostname", "team@test", "--concurrency", "1"]
        worker = c.spawn("team", command, TEAM_BROKER=c.url)
        c.await_ready(worker)
        with sender(c.url, broker_transport_options={"global_keyprefix": "team:"}) as send:
            send.app.send_task("team.mail")
            assert result(c, send("single", "sent")) == "sent"
        assert c.client.start("big", [1, 2, 3]).result(60) == [1, 2, 3]
        assert until(lambda: c.hits(APP)) == {"acks_late=False prefetch=4": 1}
        worker.terminate()
        assert worker.wait(60) == 0
        assert not c.client.workers()
