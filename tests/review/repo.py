"""A real git repository, for diffs as git prints them."""

import os
import subprocess

from forgebot.mirrors.git import Git, environment
from forgebot.services.findings import repository


class Repository:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run(["git", "init", "-q", "--bare", folder], check=True, env=environment({}))
        self.git = Git(folder, environment({}) | {"GIT_DIR": str(folder)})

    def commits(self, *trees):
        """One commit for each {path: bytes, or (mode, bytes)}, all made by one process."""
        stream = b""
        for number, tree in enumerate(trees, 1):
            stream += b"commit refs/heads/main\nmark :%d\ncommitter a <a> 0 +0000\n" % number
            stream += b"data 0\ndeleteall\n"
            for path, file in tree.items():
                mode, content = file if isinstance(file, tuple) else ("100644", file)
                quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
                stream += f'M {mode} inline "{quoted}"\ndata {len(content)}\n'.encode()
                stream += content + b"\n"
            stream += b"\nget-mark :%d\n" % number
        command = ["git", "fast-import", "--quiet", "--force"]
        return subprocess.check_output(command, input=stream, env=self.git.env).decode().split()

    def diff(self, old, new):
        return repository.diff(self.git, *self.commits(old, new))


def numbered(count, **changed):
    """Lines `line 1` and so on. `n3="x"` replaces the third, and None removes it."""
    lines = (changed.get(f"n{n}", f"line {n} of the file") for n in range(1, count + 1))
    return "".join(f"{line}\n" for line in lines if line is not None).encode()
