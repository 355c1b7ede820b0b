#!/usr/bin/env python3
"""delay.py HOST PORT MILLISECONDS: a ProxyCommand for ssh with that round-trip time. Not every kernel has netem."""

import os
import queue
import socket
import sys
import threading
import time


def carry(source: int, sink: int, delay: float) -> None:
    in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        try:
            while data := os.read(source, 1 << 20):
                in_flight.put((time.monotonic() + delay, data))
        finally:
            in_flight.put((0, b""))

    threading.Thread(target=read, daemon=True).start()
    with open(sink, "wb", closefd=False) as out:
        while (packet := in_flight.get())[1]:
            time.sleep(max(0, packet[0] - time.monotonic()))
            out.write(packet[1])
            out.flush()
    os._exit(0)


server = socket.create_connection((sys.argv[1], int(sys.argv[2])))
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
one_way = int(sys.argv[3]) / 2000
threading.Thread(target=carry, args=(0, server.fileno(), one_way), daemon=True).start()
carry(server.fileno(), 1, one_way)
