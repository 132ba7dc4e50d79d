# From the repository's root: docker build -f cluster/Dockerfile -t daskeval .
# The client needs the same minor version of Python.
ARG PYTHON=3.14
FROM python:${PYTHON}-slim

# LightGBM loads the system's OpenMP library.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

# The models' libraries, and pins to match the client: --build-arg PACKAGES="lightgbm==4.7.0"
ARG PACKAGES=""
COPY pyproject.toml README.md /src/
COPY daskeval /src/daskeval
RUN pip install --no-cache-dir /src ${PACKAGES}

COPY cluster/dask.yaml /etc/dask/dask.yaml
RUN useradd --create-home --uid 1000 dask
USER 1000
WORKDIR /home/dask
CMD ["dask", "--help"]
