"""A stand-in for a coding agent: a `command` agent that knows one fix and no model."""

import subprocess
import sys
from pathlib import Path

BUG, FIX = "price - percent", "price * (100 - percent) / 100"
LABEL = "*I am the demo's stand-in script, not a model. `--agent claude` uses a real agent.*"


def run(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def tests_pass() -> bool:
    return subprocess.run([sys.executable, "-m", "unittest"], capture_output=True).returncode == 0


def main() -> None:
    """Fix the known bug, or note the request, and open a pull request."""
    request = sys.stdin.read().strip().rpartition("\n\n")[2]
    prices = Path("prices.py")
    if prices.exists() and BUG in prices.read_text() and not tests_pass():
        prices.write_text(prices.read_text().replace(BUG, FIX))
        title = "Take a percentage off, not a sum"
        did = f"I fixed `discounted`. The tests {'pass' if tests_pass() else 'still fail'}."
    else:
        with Path("REQUESTS.md").open("a", encoding="utf-8") as notes:
            notes.write(f"- {' '.join(request.split())}\n")
        title = "Note a request"
        did = "I cannot understand requests, so I wrote yours into `REQUESTS.md`."
    run("git", "add", "--all")
    run("git", "commit", "--quiet", "--message", title)
    run("git", "push", "--quiet", "origin", "HEAD")
    url = run("forgebot-agent", "pr", "--title", title, text=f"{did}\n\n{LABEL}").strip()
    print(f"{did} See {url}\n\n{LABEL}")


if __name__ == "__main__":
    main()
