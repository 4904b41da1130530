"""An interface that suspends itself as agents' do: it takes no keys until it gets a SIGCONT."""

# Each key is another way to stop. `b` loses the terminal to a dead job, and then reads from it.
INTERFACE = r"""
import os, signal, subprocess, sys, tty
tty.setraw(0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
os.write(1, b'READY ')
while (key := os.read(0, 1).decode()) != 'q':
    if key == 'b':
        take = 'import os, signal as s; s.signal(s.SIGTTOU, s.SIG_IGN)\n'
        take += 'os.tcsetpgrp(0, os.getpid())'
        subprocess.run([sys.executable, '-Sc', take], process_group=0)
        os.read(0, 0)
    else:
        name = {'z': 'TSTP', 's': 'STOP', 'i': 'TTIN', 'o': 'TTOU'}[key.lower()]
        os.kill(0 if key.islower() else os.getpid(), signal.Signals['SIG' + name])
    signal.sigwait([signal.SIGCONT])
    os.write(1, f'woke-{key} '.encode())
"""
EVERY_STOP = "zsioZSIOb"
WRAPPED = ("sh", "-c", '"$@"; echo wrapper-done', "sh")
