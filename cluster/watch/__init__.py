"""Keeps stored results current as folders change. See docs/watching.md."""

from cluster.watch.editing import (
    add_counter,
    add_folder,
    add_input,
    change_input,
    link,
    pause,
    remove_counter,
    remove_folder,
    remove_input,
    resume,
    unlink,
)
from cluster.watch.state import CounterState, InputState, PipelineState, WatchState, pipeline_state
from cluster.watch.watcher import Watcher

__all__ = [
    "CounterState", "InputState", "PipelineState", "WatchState", "Watcher", "add_counter", "add_folder", "add_input",
    "change_input", "link", "pause", "pipeline_state", "remove_counter", "remove_folder", "remove_input", "resume",
    "unlink",
]  # fmt: skip
