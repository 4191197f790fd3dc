"""The routes for programs."""

from orchestrator.web.api import audit, deployment, finding, limits, requests, runs, schedules, signals

ROUTERS = (
    deployment.open_router,
    *(part.router for part in (deployment, runs, finding, signals, schedules, limits, requests, audit)),
)
