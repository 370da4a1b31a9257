"""ssh's ProxyCommand in a pen: `connect.py GATE_PORT HOST PORT`. It runs on any Python 3."""

import os
import socket
import sys
import threading


def send_input(gate: socket.socket) -> None:
    try:
        for data in iter(lambda: os.read(0, 65536), b""):
            gate.sendall(data)
        gate.shutdown(socket.SHUT_WR)
    except OSError:
        pass  # the reading side will see it too


def main(gate_port: str, host: str, port: str) -> None:
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    gate = socket.create_connection(("127.0.0.1", int(gate_port)))
    gate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gate.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    answer = gate.makefile("rb")
    status, _, reason = answer.readline().decode().partition(" ")[2].partition(" ")
    if status != "200":
        sys.exit(reason.strip() or "goosepen: the gate gave no answer")
    answer.readline()
    threading.Thread(target=send_input, args=(gate,), daemon=True).start()
    for data in iter(lambda: answer.read1(65536), b""):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"goosepen: lost the gate: {error.strerror}")
