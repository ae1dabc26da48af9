"""The tag that records which process owns a RUNNING run, and the check that it is still alive."""

import json
import socket
import time
from collections.abc import Mapping

import psutil

OWNER_TAG = "trainer.owner"
HEARTBEAT_SECONDS = 60
HEARTBEAT_TIMEOUT_SECONDS = 15 * 60  # applies to runs on other hosts
CREATE_TIME_TOLERANCE_SECONDS = 2


def make_owner_tags() -> dict[str, str]:
    """Return the tag that identifies this process, with the time of this heartbeat."""
    process = psutil.Process()
    owner = {
        "host": socket.gethostname(),
        "pid": process.pid,
        "born": process.create_time(),
        "seen": time.time(),
    }
    return {OWNER_TAG: json.dumps(owner)}


def is_owner_dead(tags: Mapping[str, str]) -> bool:
    """Return whether `tags` name an owner, and that process has ended."""
    if OWNER_TAG not in tags:
        return False
    owner = json.loads(tags[OWNER_TAG])
    if owner["host"] != socket.gethostname():
        return time.time() > owner["seen"] + HEARTBEAT_TIMEOUT_SECONDS
    try:
        process = psutil.Process(owner["pid"])
        is_pid_reused = abs(process.create_time() - owner["born"]) > CREATE_TIME_TOLERANCE_SECONDS
        return is_pid_reused or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
