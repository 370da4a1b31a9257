"""Run by its path. The URL may hold a secret, so it comes in a variable and not as an argument."""

import json
import os
import re
import signal
import sys
import threading


def main() -> None:
    from goosepen.helpers.broker.remote import SETTING, bounds
    from goosepen.helpers.broker.remote.relay import Relay
    from goosepen.helpers.broker.remote.web import Endpoint

    def filled(text: str) -> str:
        """A secret's variable holds a stand-in, wherever the gate can swap one."""
        names = setting["secrets"]
        return re.sub(r"\$\{(\w+)\}", lambda m: os.environ[m[1]] if m[1] in names else m[0], text)

    def write(line: bytes) -> None:
        try:
            sys.stdout.buffer.writelines((line, b"\n"))
            sys.stdout.buffer.flush()
        except OSError:
            pass  # the client has gone, and stdin is about to say so

    setting = json.loads(os.environ[SETTING])
    headers = {name: filled(value) for name, value in setting["headers"].items()}
    url, proxy = filled(setting["url"]), os.environ.get("https_proxy")
    endpoint = Endpoint(url, headers, proxy, is_renewed=bool(setting["login"]))
    threading.stack_size(bounds.STACK_BYTES)
    relay = Relay(endpoint, write, setting["advice"], setting["login"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        relay.serve(sys.stdin.buffer)
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    relay.close()
    os._exit(0)


if __name__ == "__main__":
    # Not through sys.path: its pen need not let it list the folder that goosepen is in.
    sys.modules["goosepen"] = package = type(sys)("goosepen")
    package.__path__ = [os.path.abspath(__file__).rsplit("/", 4)[0]]
    main()
