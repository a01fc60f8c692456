"""Ctrl-C ends the command promptly, also while a driver is compiling and cannot be stopped."""

import os
import signal
import socket
import sys
import threading
import time

EXIT_INTERRUPTED = 130
_GRACE_SECONDS = 1.0  # for the usual way out, which closes everything


def watch_for_ctrl_c() -> None:
    """Watch for Ctrl-C in a thread, for the rest of the process.

    Python's own handler runs only once the driver's call returns.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    threading.Thread(target=_end_after_ctrl_c, args=(reader,), name="ctrl-c", daemon=True).start()


def _end_after_ctrl_c(signals: socket.socket) -> None:
    while signal.SIGINT not in signals.recv(64):
        pass
    time.sleep(_GRACE_SECONDS)
    if sys.stderr.isatty():
        os.write(sys.stderr.fileno(), b"\x1b[?25h\n")  # a progress bar hides the cursor
    os._exit(EXIT_INTERRUPTED)  # frames are written unbuffered, and caches atomically
