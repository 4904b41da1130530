"""Runs one of the standard library's servers in a thread, for the length of a `with` block."""

import threading


class Serving:
    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
