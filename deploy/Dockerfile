# A worker, a master or a client. Build it from the repository's root: docker build -f deploy/Dockerfile -t cluster .
FROM python:3.11-slim

COPY pyproject.toml README.md /source/
COPY cluster /source/cluster
RUN pip install --no-cache-dir /source && useradd --create-home --uid 1000 cluster

USER 1000
WORKDIR /home/cluster
# Compiles the kernels, so that a new container starts at once. On another kind of processor they are compiled again.
RUN python -c "from cluster import native; native.load_all()"

ENTRYPOINT ["cluster"]
CMD ["worker"]
