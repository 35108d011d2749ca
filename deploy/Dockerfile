# A worker, a master or a client. Build it from the repository's root: docker build -f deploy/Dockerfile -t cluster .
FROM python:3.11-slim

COPY pyproject.toml README.md hatch_build.py /source/
COPY cluster /source/cluster
RUN pip install --no-cache-dir /source && useradd --create-home --uid 1000 cluster

USER 1000
WORKDIR /home/cluster

ENTRYPOINT ["cluster"]
CMD ["worker"]
