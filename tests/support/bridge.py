"""A real `aaau-server`.

    with BridgeServer(installed, public_tmp) as bridge:                    # no separation
    with BridgeServer(installed, public_tmp, agent, "people") as bridge:   # needs root

Its files go in `folder`, which must be open to the accounts that connect.
"""

import json
import os
import pwd
import tempfile
from pathlib import Path

from tests.support.waiting import PATIENCE, until


class BridgeServer:
    def __init__(
        self,
        installed,
        folder,
        agent=None,
        group=None,
        *,
        config="",
        args=(),
        env=None,
        run_as=None,
    ):
        """`config` is TOML, `args` go to `run`, and `run_as` is an account other than ours."""
        self.folder = Path(tempfile.mkdtemp(prefix="bridge-", dir=folder))
        self.folder.chmod(0o755)
        self.socket = self.folder / "server.sock"
        self.log_dir = self.folder / "log"
        self.config = self.folder / "server.toml"
        self.config.write_text(config)
        self.process = None
        self._launcher = installed.launcher
        self._output = self.folder / "server.out"
        self._options = run_as.popen_options() if run_as else {}
        if run_as:
            os.chown(self.folder, run_as.uid, run_as.gid)
        account = agent or run_as
        self.home = account.home if account else self.folder / "home"
        """Where sessions start."""
        self.home.mkdir(exist_ok=True)
        user = account.name if account else pwd.getpwuid(os.geteuid()).pw_name
        self.command = [installed.bin / "aaau-server", "run", "-u", user, "-s", self.socket]
        self.command += ["-l", self.log_dir, "-c", self.config, *args]
        self.command += ["-g", group] if group else []
        self.env = installed.env(HOME=str(self.folder if agent else self.home), **(env or {}))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Return when it serves. It may be started again after `stop` or `kill`."""
        starts = self.output.count("listening at")
        with self._output.open("ab") as output, open(os.devnull) as nothing:
            self.process = self._launcher.start(
                self.command,
                env=self.env,
                cwd="/",
                stdin=nothing,
                stdout=output,
                stderr=output,
                **self._options,
            )

        def is_serving():
            assert self.process.poll() is None, self.output
            return self.output.count("listening at") > starts

        try:
            until(is_serving, "the bridge to start")
        except BaseException:
            self.kill()
            raise

    def stop(self):
        """Ends its sessions too."""
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def audit(self, **wanted):
        """The audit records that have these fields."""
        lines = (self.log_dir / "audit.jsonl").read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if wanted.items() <= record.items()]
