"""The campaign's agent. It speaks Claude Code's protocol or is a command, and keeps its own log."""

import fcntl
import json
import os
import re
import select
import sys
import time
from pathlib import Path

HOME = Path.home()
SHARED = HOME / "shared"
SELF = os.urandom(6).hex()
THREAD = os.environ["FORGEBOT_LOCATION"]


def log(event, **fields):
    line = json.dumps({"event": event, "agent": SELF, "thread": THREAD, **fields})
    with (SHARED / "agents.jsonl").open("a") as file:
        file.write(f"{line}\n")


def hold(name):
    """The kernel frees the lock when we die, however we die."""
    descriptor = os.open(HOME / f"{name}.lock", os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def has_a_rival(name):
    """One on a host that is cut off may still be alive, but its token must be dead."""
    record = SHARED / f"{name}.last"
    home, _, token = (record.read_text() if record.exists() else "").partition("\n")
    record.write_text(f"{HOME}\n{os.environ['FORGEBOT_TOKEN']}")
    if home in ("", str(HOME)):
        return False
    import subprocess

    asked = subprocess.run(
        ["forgebot-agent", "view"], env=os.environ | {"FORGEBOT_TOKEN": token}, capture_output=True
    )
    return asked.returncode == 0


def hear(prompt):
    # The thread comes first, as background. It repeats requests, but does not make them.
    background = r"(?s)Here is (the thread|what is new).*?(?=\n\n(Message from|An earlier try))"
    prompt = re.sub(background, "", prompt)
    # A successor is told its predecessor's last words, and what is already answered.
    prompt = re.sub(r"(?m)^did .*", "", prompt).rpartition("This is still open:")[2]
    words, flagged = [], False
    for found in re.findall(r"possibly half done|\bW\d+W\w*", prompt):
        if found[0] == "W":
            words.append(found)
            log("heard", word=found, flagged=flagged, at=time.monotonic())
        flagged = found[0] != "W"
    return words


def pause(words):
    """A word can ask the agent to hold its turn open until it is steered."""
    return 120 if words[-1].endswith("hold") else int(words[-1].split("W")[1]) % 7 / 10


def send(**message):
    print(json.dumps(message), flush=True)


def reach_the_limit(words, turn):
    """End the turn as a spent plan does, and take no more."""
    log("limited", words=words)
    error = f"Claude AI usage limit reached|{time.time() + 30:.0f}"
    send(type="result", subtype="success", is_error=True, result=error, user_message_uuids=turn)
    while b'"control_request"' not in (chunk := os.read(0, 1 << 20)) and chunk:
        pass


def converse():
    words, turn, pending = [], [], b""
    while True:
        if turn and not select.select([0], [], [], pause(words))[0]:
            if (SHARED / "limit").exists() and not os.environ.get("SPARE"):
                reach_the_limit(words, turn)
                return
            answer = " ".join(["did", *words])
            send(type="result", subtype="success", result=answer, user_message_uuids=turn)
            words, turn = [], []
            continue
        if not (chunk := os.read(0, 1 << 20)):
            return
        *lines, pending = (pending + chunk).split(b"\n")
        for message in map(json.loads, lines):
            if message["type"] != "user":
                return
            send(type="command_lifecycle", command_uuid=message["uuid"], state="started")
            turn.append(message["uuid"])
            words += hear(message["message"]["content"])


if __name__ == "__main__":
    log("started", host=str(HOME), spare="SPARE" in os.environ, token=os.environ["FORGEBOT_TOKEN"])
    if not hold(thread := re.sub(r"\W", "_", THREAD)) or has_a_rival(thread):
        log("shared a thread")
    if not any(hold(f"slot-{slot}") for slot in range(int(os.environ["CAPACITY"]))):
        log("exceeded capacity")
    if "stream-json" in sys.argv:
        converse()
    else:
        heard = hear(sys.stdin.read())
        time.sleep(pause(heard))
        print("did", *heard)
