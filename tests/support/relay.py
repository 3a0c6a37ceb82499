"""Stands between a client and a test server, to make the faults of a network."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    cut_after = None
    """Close the first connection that carries this many bytes in one direction."""
    answers = ()
    """Each of these answers one new connection, in the server's place."""

    def finish_request(self, client, address):
        if self.answers:
            client.recv(1 << 16)
            client.sendall(self.answers.pop())
            return
        with socket.create_connection(self.target) as server:
            threading.Thread(target=self.carry, args=(server, client), daemon=True).start()
            self.carry(client, server)

    def carry(self, source, destination):
        count = 0
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if (count := count + len(data)) > (self.cut_after or count):
                    self.cut_after = None
                    break
                destination.sendall(data)
        for end in (source, destination):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(server):
    with Relay(("127.0.0.1", 0), None) as relay:
        relay.target, relay.port = (server.host, server.port), relay.server_address[1]
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
