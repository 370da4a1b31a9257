"""The system's rsyslogd on the loopback, with the manual's settings for both of its ends."""

import shutil
import socket
import subprocess
from pathlib import Path

from support.manual import blocks
from support.sandbox import need, wait_for


class Daemon:
    def __init__(self, box, name, settings):
        self.box, self.folder = box, box.folder(box.outside / name)
        self.program = need(shutil.which("rsyslogd", path="/usr/sbin:/usr/bin"), "rsyslog")
        # Debian's own rsyslog.conf names a working folder too.
        box.file(self.folder / "conf", f'global(workDirectory="{self.folder}")\n{settings}')
        self.start()

    def start(self):
        command = [self.program, "-n", "-f", self.folder / "conf", "-iNONE"]
        self.process = self.box.start(command, stdout=subprocess.DEVNULL, stderr=None)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0


def both_ends(box):
    """The daemon of a user's machine, the server's, and the folder of the server's copies."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    copies = box.folder(box.outside / "copies")
    sender, server = (text.replace("2514", port) for text in blocks("docs/export.md", "rsyslog"))
    sender = sender.replace("logs.example.com", "127.0.0.1").replace("/home/*", f"{box.root}/h*")
    server = server.replace("/var/log/goosepen", str(copies))
    server = server.replace('type="imrelp"', 'type="imrelp" address="127.0.0.1"')
    server = Daemon(box, "server", server)
    listening = f":{int(port):04X} 00000000:0000 0A"
    wait_for(lambda: listening in Path("/proc/net/tcp").read_text())  # or one event comes twice
    return Daemon(box, "sender", sender), server, copies
