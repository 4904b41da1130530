"""A stand-in for a coding agent: a `command` agent that knows one fix, one finding and no model."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

BUG, FIX = "price - percent", "price * (100 - percent) / 100"
LABEL = "*I am the demo's stand-in script, not a model.*"
PRICES = Path("prices.py")
# The gateway's own words, by which the kinds of prompt are told apart.
REVIEW = "Your final message is one JSON object"
ON_A_LINE = re.compile(r"^On \S+, line \d+:", re.MULTILINE)

_REPERTOIRE = "I can fix the failing test, run the tests, and `/review` that fix."


def run(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def test_verdict() -> str:
    tests = subprocess.run([sys.executable, "-B", "-m", "unittest"], capture_output=True)
    return "The tests fail." if tests.returncode else "The tests pass."


def prices() -> str:
    return PRICES.read_text(encoding="utf-8") if PRICES.exists() else ""


def review(prompt: str) -> str:
    """Report the one fault that the script knows, if the change has it: its own fix's."""
    line, lines = f"    return {FIX}", prices().splitlines()
    finding = {
        "severity": "major",
        "file": str(PRICES),
        "quote": line,
        "title": "The price is not rounded to cents",
        "text": "15% off 19.99 comes to 16.9915, which nobody can pay.",
        "suggestion": f"    return round({FIX}, 2)",
    }
    found = [finding | {"line": lines.index(line) + 1}] if line in lines and line in prompt else []
    return json.dumps({"summary": f"{test_verdict()} {LABEL}", "findings": found})


def answer(message: str) -> str:
    """Act on a person's message as far as its keywords go, and say what was done."""
    if ON_A_LINE.search(message):
        return (
            "I cannot discuss code. Under a finding, try `@bot /apply` or `@bot /dismiss REASON`."
        )
    words = set(re.findall(r"\w+", message.lower()))
    may_edit = os.access(".", os.W_OK)
    if "fix" in words and BUG in prices() and may_edit:
        PRICES.write_text(prices().replace(BUG, FIX), encoding="utf-8")
        did = f"`discounted` took off a sum, and now takes off a percentage. {test_verdict()}"
        return propose("Take a percentage off, not a sum", did)
    if words & {"test", "tests"}:
        return f"I ran `python -m unittest`. {test_verdict()}"
    if message.endswith("?") or not may_edit:
        return f"It takes a real agent to answer that. {_REPERTOIRE}"
    with Path("REQUESTS.md").open("a", encoding="utf-8") as notes:
        notes.write(f"- {' '.join(message.split())}\n")
    did = "It takes a real agent to do that, so I only wrote your request into `REQUESTS.md`."
    return f"{propose('Note a request', did)}\n\n{_REPERTOIRE}"


def propose(title: str, did: str) -> str:
    """Push the change, and open a pull request unless the branch has one."""
    run("git", "add", "--all")
    run("git", "commit", "--quiet", "--message", title)
    run("git", "push", "--quiet", "origin", "HEAD")
    url = run("forgebot-agent", "pr", "--title", title, text=f"{did}\n\n{LABEL}").strip()
    return f"{did} See {url}"


def main() -> None:
    prompt = sys.stdin.read()
    # Everything before the last message is the thread and the standing instructions.
    message = re.split(r"^Message from .*:$", prompt, flags=re.MULTILINE)[-1].strip()
    print(review(message) if REVIEW in message else f"{answer(message)}\n\n{LABEL}")


if __name__ == "__main__":
    main()
