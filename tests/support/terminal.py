"""Run a command as a person would: on a terminal of 80 columns."""

import os
import pty
import subprocess
import termios
from contextlib import contextmanager, suppress


class Terminal:
    def __init__(self, process, keyboard):
        self._process, self._keyboard, self._seen = process, keyboard, b""

    @property
    def shown(self):
        return self._seen.decode(errors="replace").replace("\r\n", "\n")

    def expect(self, text):
        while text not in self.shown:
            assert self._read(), f"it ended without showing {text!r}:\n{self.shown}"

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def finish(self):
        """The exit code."""
        while self._read():
            pass
        return self._process.wait()

    def _read(self):
        with suppress(OSError):  # how Linux reports that the other end has closed
            chunk = os.read(self._keyboard, 65_536)
            self._seen += chunk
            return bool(chunk)
        return False


@contextmanager
def on_terminal(command, env, *, cwd=None, typed_ahead=""):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    os.write(ours, typed_ahead.encode())
    env = {**env, "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "1"}
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=cwd
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
