"""`python forker.py MODULE...`: imports those, then forks a command for each request.

`tests.support.launcher` is the other end of its standard input.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import socket
import sys
from contextlib import suppress

PR_SET_DUMPABLE = 4


def serve():
    """Returns only in a forked process, with what that is to become."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, 2**17, 4)
            if not request:
                os._exit(0)
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    *streams, reports = descriptors
    if pid := os.fork():
        watch(pid, reports, streams)
    os.close(reports)
    return json.loads(request), streams


def watch(pid, reports, streams):
    """The process is reaped only once the test has its status, so that its id stays its own."""
    try:
        for stream in streams:
            os.close(stream)
        os.write(reports, b"%d" % pid)
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        os.write(reports, b"%d" % (end.si_status * (1 if end.si_code == os.CLD_EXITED else -1)))
        os.read(reports, 1)
        os.waitpid(pid, 0)
    finally:
        os._exit(0)


def become(streams, command, env, cwd, user=None, group=None, extra_groups=None):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # Python's own remember what kind of file they were opened on.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        old = getattr(sys, name)
        lines = name == "stderr" or old.isatty()
        new = open(old.fileno(), mode, 1 if lines else -1, errors=old.errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.chdir(cwd)
    if user is not None:
        os.setgroups(extra_groups)
        os.setresgid(group, group, group)
        os.setresuid(user, user, user)
        # As after an exec. Otherwise the process would be better hidden than it really is.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    os.environ.update(env)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    request, streams = serve()
    become(streams, **request)
