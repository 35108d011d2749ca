"""`cluster clean` on a real server: its guide, and the life of its job."""

import json
import signal

import boto3

from tests.support.guides import run_guide
from tests.support.harness import ROOT, until
from tests.support.reading import json_lines, write

RECORDS = [{"text": text} for text in ["Tea, please", "coffee", "tea please!", "coffee"]]
REPORT = "d/a.jsonl\t3\tnear\td/a.jsonl\t1\t1.0000\nd/a.jsonl\t4\texact\td/a.jsonl\t2\t1.0000\n"


def test_the_guide_prints_what_it_shows(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    assert all(run_guide(shell, "cleaning.md"))


def test_a_stopped_job_leaves_no_copy_until_it_is_resumed_and_a_cancelled_one_leaves_nothing(shell, server):
    write(shell.folder / "d/a.jsonl", json_lines(*RECORDS))
    url, jobs = ("--url", server.url), {}
    for folder in "resumed", "cancelled":
        waiting = shell.cluster("clean", "d", "--duplicates", "near", "--to", folder, "-m", "3", *url)
        until(lambda log=waiting.err: "waits for a worker" in log.read_text())
        waiting.send_signal(signal.SIGINT)
        jobs[folder] = shell.finish(waiting, 130).stderr.partition("`cluster resume ")[2].split()[0]
        assert [path.name[0] for path in (shell.folder / folder).iterdir()] == ["."]
    shell.run("cancel", jobs["cancelled"], *url)
    assert list((shell.folder / "cancelled").iterdir()) == []

    server.worker()
    assert shell.run("resume", jobs["resumed"], *url).stdout == REPORT
    copy = {path.name: path.read_text() for path in (shell.folder / "resumed").iterdir()}
    assert copy == {"a.jsonl": json_lines(*RECORDS[:2]), "_SUCCESS": ""}
    assert server.leftovers() == []


def test_a_detached_job_writes_to_a_bucket_and_is_put_in_place_by_wait(bucket, shell, server):
    def shown():
        listed = client.list_objects_v2(Bucket=name).get("Contents", [])
        return [each["Key"] for each in listed if "/." not in each["Key"]]

    write(shell.folder / "d/a.jsonl", json_lines(*RECORDS))
    client, name, url = boto3.Session().client("s3"), bucket.removeprefix("s3://"), ("--url", server.url)
    command = "clean", "d", "--duplicates", "near", "--to", f"{bucket}/copy", *url
    job = shell.run(*command, "--detach").stdout.strip()
    server.worker()
    until(lambda: shell.status(*url)["jobs"][0]["state"] == "done")
    assert shown() == []
    shell.run("wait", job, "-o", "removed.jsonl", *url)
    assert [json.loads(line)["document"] for line in (shell.folder / "removed.jsonl").read_text().splitlines()] == [
        3,
        4,
    ]
    assert shown() == ["copy/_SUCCESS", "copy/a.jsonl"]
    assert client.get_object(Bucket=name, Key="copy/a.jsonl")["Body"].read().decode() == json_lines(*RECORDS[:2])
    assert "new or empty" in shell.run(*command, status=2).stderr
