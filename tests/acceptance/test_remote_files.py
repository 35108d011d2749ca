"""Remote files with real workers, and outputs in moto's S3."""

import gzip

import boto3
import pytest

import cluster
from cluster.cli import run
from cluster.graph import Graph
from tests.support.stores import KEY, SECRET, WebStore, closed_endpoint, environment, moto_server


@pytest.fixture
def objects(monkeypatch, tmp_path):
    """Gives a function that returns what s3://bucket holds."""
    monkeypatch.chdir(tmp_path)
    with moto_server() as endpoint:
        for name, value in environment(endpoint).items():
            monkeypatch.setenv(name, value)
        bucket = boto3.Session().resource("s3").create_bucket(Bucket="bucket")
        for key, content in {"d/a b+é.txt": b"ant ant", "d/b.txt": b"bee", "d/": b""}.items():
            bucket.put_object(Key=key, Body=content)
        yield lambda: {each.key: each.get()["Body"].read() for each in bucket.objects.all()}
        bucket.objects.delete()  # moto's servers share their objects


def test_an_output_in_a_store_is_guarded_like_a_file(objects, capsys):
    def submit(arguments):
        return run(["submit", "--local", *arguments.split()]), capsys.readouterr().err

    for _ in range(2):
        assert submit("s3://bucket/d --exclude counts.tsv.gz -o s3://bucket/d/counts.tsv.gz")[0] == 0
        assert gzip.decompress(objects()["d/counts.tsv.gz"]) == b"ant\t2\nbee\t1\n"
    before = objects()
    for arguments, status, cause in [
        ("s3://bucket/d/b.txt -o s3://bucket/d/b.txt", 2, "both an input and the output"),
        ("s3://bucket/d/a* --stopwords s3://bucket/d/b.txt -o s3://bucket/d/b.txt", 2, "both an input and the output"),
        ("s3://bucket/d -o s3://bucket/d/b.txt", 2, "among the input files"),
        ("s3://bucket/typo s3://bucket/d/b.txt -o s3://bucket/d/counts.tsv.gz", 1, "is left as it is"),
        ("s3://bucket/d -o s3://absent/counts.tsv", 2, "no such bucket"),
    ]:
        found, message = submit(arguments)
        assert found == status and cause in message, message
    assert objects() == before


def test_a_graph_reads_and_writes_a_store_and_a_stored_result_knows_urls(objects, capsys):
    Graph.input("lines").run({"lines": "s3://bucket/d/*.txt"}).write("s3://bucket/lines.jsonl")
    assert objects()["lines.jsonl"].replace(b" ", b"") == b'{"text":"antant"}\n{"text":"bee"}\n'
    cluster.count("s3://bucket/d", by="file", name="stored", local=True)
    assert run(["show", "stored:s3://bucket/d/b.txt"]) == run(["show", "stored:s3://bucket/d/"]) == 0
    assert capsys.readouterr().out == "bee\t1\nant\t2\nbee\t1\n"
    assert run(["tree", "stored"]) == 0
    assert capsys.readouterr().out.startswith("s3://bucket/\t3\ns3://bucket/d/\t3\n")


def test_a_worker_with_no_route_to_the_store_is_fed(shell, server):
    files = {f"d/{number}.txt": b"ant " * number**2 for number in range(0, 1000, 25)}
    with WebStore(files) as store, closed_endpoint() as nowhere:
        server.worker(env=environment(nowhere))
        done = shell.run("submit", "s3://bucket/d", "--url", server.url, env=environment(store.url))
    assert done.stdout == f"ant\t{sum(map(len, files.values())) // 4}\n"


def test_workers_read_with_their_own_keys_or_are_fed_and_no_secret_reaches_redis(shell, server):
    def readers(name):
        reads = [seen for seen in store.requests if seen.path.endswith(name) and seen.headers["Range"] != "bytes=0-0"]
        return {key for key in (KEY, "workers-key") for seen in reads if key in seen.headers["Authorization"]}

    def fault(seen):
        if "signed" in seen.path:
            return None if seen.query == {"sig": "signed-secret"} and "Authorization" in seen.headers else 403
        return 403 if "private" in seen.path and KEY not in seen.headers["Authorization"] else None

    files = {"open.txt": b"ant " * 100_000, "private.txt": b"bee " * 100_000, "signed.txt": b"cow"}
    with WebStore(files) as store, server.redis.monitor() as monitor:
        store.fault, env = fault, environment(store.url)
        server.worker(env=env | {"AWS_ACCESS_KEY_ID": "workers-key"})
        assert shell.run("submit", "s3://bucket/open.txt", "--url", server.url, env=env).stdout == "ant\t100000\n"
        assert readers("open.txt") == {"workers-key"}
        signed = store.url.replace("//", "//me:login-secret@") + "/bucket/signed.txt?sig=signed-secret"
        paths = ["s3://bucket/open.txt", "s3://bucket/private.txt", signed]
        done = shell.run("submit", *paths, "--url", server.url, "--by", "file", "--name", "kept", "-v", env=env)
        assert [line.split("\t") for line in done.stdout.splitlines()] == [
            [f"{store.url}/bucket/signed.txt", "cow", "1"],
            ["s3://bucket/open.txt", "ant", "100000"],
            ["s3://bucket/private.txt", "bee", "100000"],
        ]
        assert readers("private.txt") == {"workers-key", KEY}
        assert "--detach" in shell.run("submit", signed, "--url", server.url, "--detach", status=2, env=env).stderr
        server.redis.echo("the end")
        heard = b""
        while b"the end" not in heard:
            heard += monitor.connection.read_response(disable_decoding=True)
    stored = b"".join(path.read_bytes() for path in (cluster.config.home() / "results").rglob("*") if path.is_file())
    assert b"signed.txt" in heard and stored
    for secret in SECRET, KEY, "login-secret", "signed-secret":
        assert secret.encode() not in heard + stored + done.stderr.encode()
