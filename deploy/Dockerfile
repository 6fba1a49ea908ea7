# One image for the head and the workers. In the checkout: docker build -f deploy/Dockerfile -t tune-hmc .
FROM python:3.11-slim-bookworm

# Triton builds its launcher with a C compiler. KubeRay's health checks call wget.
RUN apt-get update && apt-get install -y --no-install-recommends build-essential wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /opt/tune_hmc/
COPY search_spaces /opt/tune_hmc/search_spaces
COPY tune_hmc /opt/tune_hmc/tune_hmc
# PyPI's torch brings its own CUDA libraries, so the node needs only the driver.
RUN pip install --no-cache-dir --constraint /opt/tune_hmc/constraints.txt "/opt/tune_hmc[jobs,text]"

ENV RAY_USAGE_STATS_ENABLED=0
# GKE mounts the driver and nvidia-smi here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
RUN useradd --create-home ray
USER ray
WORKDIR /home/ray
