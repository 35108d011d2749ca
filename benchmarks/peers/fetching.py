"""Fetches every object under an S3 prefix, many ranges at once, and does nothing with the bytes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import botocore.session
from botocore.config import Config

RANGE, THREADS = 8 << 20, 16

if __name__ == "__main__":
    bucket, _, prefix = sys.argv[1].removeprefix("s3://").partition("/")
    client = botocore.session.get_session().create_client("s3", config=Config(max_pool_connections=THREADS))
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    ranges = [(each["Key"], at) for page in pages for each in page["Contents"] for at in range(0, each["Size"], RANGE)]

    def fetch(key: str, start: int) -> int:
        return len(client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{start + RANGE - 1}")["Body"].read())

    with ThreadPoolExecutor(THREADS) as threads:
        print(sum(threads.map(fetch, *zip(*ranges, strict=True))))
