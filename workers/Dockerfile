# One image for the worker, the HTTP service and Flower. Build it from the project's root:
#   docker build --file workers/Dockerfile .
FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 \
    ORCHESTRATOR_DATA_DIR=/data

# The library comes first, so that a change to the flows rebuilds only the last layers.
COPY pyproject.toml README.md /src/
COPY orchestrator /src/orchestrator
RUN pip install --no-cache-dir "/src[all]" \
    && useradd --uid 10001 --create-home orchestrator \
    && install --directory --owner orchestrator --mode 700 /data

# The code stays root's, so that a node cannot change it.
WORKDIR /app
COPY workers workers
COPY flows flows
RUN python -m compileall -q . && chmod -R a+rX .

USER 10001
CMD ["orchestrator", "worker"]
