# docker compose -f cluster/compose.yaml up --build --scale worker=4
# Workers are on a private network. The scheduler is published on this machine's loopback only.
name: daskeval

services:
  scheduler:
    build: &build
      context: ..
      dockerfile: cluster/Dockerfile
      args:
        PYTHON: ${PYTHON_VERSION:-3.14}
        PACKAGES: ${PACKAGES:-}
    command: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
    init: true
    ports:
      - 127.0.0.1:8786:8786
      - 127.0.0.1:8787:8787

  worker:
    build: *build
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    init: true
    restart: unless-stopped
    depends_on: [scheduler]
    # Dask reads its own limit from the container's.
    mem_limit: ${WORKER_MEMORY:-4g}
    scale: 2
