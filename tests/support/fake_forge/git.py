"""Real bare repositories, served by `git http-backend`."""

import os
import re
import subprocess
from email.parser import BytesHeaderParser

ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class BareRepo:
    def __init__(self, folder, default_branch, read_only_refs):
        self.folder = folder
        folder.mkdir()
        self.run("init", "--bare", "--template=", f"--initial-branch={default_branch}")
        with (folder / "config").open("a") as config:
            config.write(f"[receive]\nhideRefs = {read_only_refs}\nautogc = false\n")
            config.write("[uploadpack]\nallowAnySHA1InWant = true\nallowFilter = true\n")

    def run(self, *arguments, feed=None, **env):
        command = ["git", f"--git-dir={self.folder}", *arguments]
        return subprocess.run(
            command, input=feed, env=ENV | env, check=True, capture_output=True
        ).stdout

    def branches(self):
        listed = self.run("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listed.decode().splitlines())

    def commit(self, branch, path, text, *, parent):
        content = text.encode()
        script = (
            f"commit refs/heads/{branch}\nmark :1\n"
            "committer Owner <owner@example.test> now\ndata 6\nChange\n"
            + (f"from refs/heads/{parent}^0\n" if parent else "")
            + f"M 100644 inline {path}\ndata {len(content)}\n"
        )
        feed = script.encode() + content + b"\nget-mark :1\n"
        return self.run("fast-import", "--quiet", "--date-format=now", feed=feed).decode().strip()

    def copy(self, source, refspec):
        self.run("fetch", "--quiet", "--no-auto-gc", source.folder, refspec)

    def read(self, ref, path):
        return self.run("cat-file", "blob", f"{ref}:{path}")

    def ask(self, *arguments):
        """None where git fails."""
        try:
            return self.run(*arguments).decode().strip()
        except subprocess.CalledProcessError:
            return None

    def blob(self, ref, path):
        is_file = self.ask("cat-file", "-t", f"{ref}:{path}") == "blob"
        return self.read(ref, path) if is_file else None

    def tree(self, name):
        """The mode, type, id and name of each entry."""
        rows = self.ask("ls-tree", "-z", name).split("\0")[:-1]
        return [row.replace("\t", " ", 1).split(" ", 3) for row in rows]

    def changes(self, base, head):
        """The old path, new path and hunks of each file."""
        names = iter(self.ask("diff", "-z", "--name-status", "-M", f"{base}...{head}").split("\0"))
        patches = ("\n" + self.ask("diff", "-M", f"{base}...{head}")).split("\ndiff --git ")[1:]
        for patch in patches:
            status, old = next(names), next(names)
            new = next(names) if status.startswith("R") else old
            yield old, new, "".join(patch.partition("@@")[1:])

    def hunks(self, base, head):
        """By (old path, new path), each hunk as a list of (old line or None, new line or None)."""
        found = {}
        for old_path, new_path, patch in self.changes(base, head):
            hunks = found[old_path, new_path] = []
            for row in patch.split("\n"):
                if start := re.match(r"@@ -(\d+)\S* \+(\d+)", row):
                    old, new = map(int, start.groups())
                    hunks.append([])
                elif row[:1] in (" ", "+", "-"):
                    has_old, has_new = row[0] != "+", row[0] != "-"
                    hunks[-1].append((old if has_old else None, new if has_new else None))
                    old, new = old + has_old, new + has_new
        return found

    def merge(self, base, head, squash=False):
        """None if they conflict."""
        if not (tree := self.ask("merge-tree", "--write-tree", base, head)):
            return None
        who = ("-c", "user.name=Forge", "-c", "user.email=forge@example.test")
        parents = ("-p", base) if squash else ("-p", base, "-p", head)
        made = self.ask(*who, "commit-tree", tree, *parents, "-m", "Merge")
        self.run("update-ref", f"refs/heads/{base}", made)
        return made

    def serve(self, request, tail):
        """Returns the status, headers and body of the answer."""
        output = self.run(
            "http-backend",
            feed=request.body,
            GIT_PROJECT_ROOT=str(self.folder.parent),
            GIT_HTTP_EXPORT_ALL="1",
            PATH_INFO=f"/{self.folder.name}/{tail}",
            QUERY_STRING=request.raw_query,
            REQUEST_METHOD=request.method,
            REMOTE_USER="checked",
            CONTENT_TYPE=request.headers.get("content-type", ""),
            CONTENT_LENGTH=str(len(request.body)),
            HTTP_CONTENT_ENCODING=request.headers.get("content-encoding", ""),
            GIT_PROTOCOL=request.headers.get("git-protocol", ""),
        )
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(BytesHeaderParser().parsebytes(head))
        return int(headers.pop("Status", "200")[:3]), headers, body
