"""Stands between a client and a test server, to make the faults of a network."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    cut_after = None
    """Close the first connection that carries this many bytes in one direction."""
    silence_after = None
    """Or keep that connection open, and let it swallow all that follows."""
    answers = ()
    """Each of these answers one new connection, in the server's place."""
    on_request = None
    """Called with each piece that a client sends, before the server gets it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.links = []

    def silence(self):
        """The connections that are open now swallow all that follows. Later ones work."""
        for link in list(self.links):
            link.is_silent = True

    def cut(self):
        """Closes the connections that are open now."""
        for link in list(self.links):
            link.close()

    def finish_request(self, client, address):
        if self.answers:
            client.recv(1 << 16)
            client.sendall(self.answers.pop())
            return
        with suppress(ConnectionError), socket.create_connection(self.target) as server:
            self.links.append(link := Link(client, server))
            threading.Thread(target=self.carry, args=(link, server, client), daemon=True).start()
            self.carry(link, client, server)
            self.links.remove(link)

    def carry(self, link, source, destination):
        count = 0
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if (count := count + len(data)) > (self.cut_after or count):
                    self.cut_after = None
                    break
                if count > (self.silence_after or count):
                    self.silence_after, link.is_silent = None, True
                if source is link.client and (on_request := self.on_request):
                    on_request(data)
                if not link.is_silent:
                    destination.sendall(data)
        link.close()


@dataclass
class Link:
    client: socket.socket
    server: socket.socket
    is_silent: bool = False

    def close(self):
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy_to(server):
    with Proxy(("127.0.0.1", 0), None) as proxy:
        proxy.target, proxy.port = (server.host, server.port), proxy.server_address[1]
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
