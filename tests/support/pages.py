"""What a user does on the dashboard's pages, in a browser."""

import os
from pathlib import Path

from playwright.sync_api import expect

from tests.support.harness import BIN

PATIENCE = 60_000  # milliseconds
NO_REDIS = {"PATH": os.fspath(BIN)}  # the dashboard then counts in its own process, and starts sooner


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def follow(place, name):
    place.get_by_role("link", name=name, exact=True).click()


def typed(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def count(page, path, name, **options):
    form = page.get_by_role("form", name="New count")
    form.get_by_label("File, folder or glob").fill(path)
    form.get_by_label("Store as").fill(name)
    if options and not form.get_by_label("More paths").is_visible():
        form.get_by_text("More options").click()
    for option, value in options.items():
        form.locator(f"[name={option}]").fill(str(value))
    press(form, "Count")


def rows_in(tsv):
    return [(key, int(count)) for key, count in (line.split("\t") for line in tsv.splitlines())]


def expect_rows(page, rows):
    expect(page.locator(".ranking .key")).to_have_text([key for key, _ in rows])
    expect(page.locator(".ranking td:nth-child(3)")).to_have_text([f"{count:,}" for _, count in rows])


def download(page, kind="TSV"):
    with page.expect_download() as started:
        press(page, kind)
    return Path(started.value.path()).read_text()
