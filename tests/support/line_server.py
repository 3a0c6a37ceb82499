"""A real TCP server on loopback, which a test speaks through."""

import socket


class LineServer:
    def __init__(self, port=0):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.settimeout(90)
        self.port = self._listener.getsockname()[1]
        self._connection = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._listener.close()

    @property
    def block(self):
        return f"Socket {{ host = 127.0.0.1, port = {self.port} }}"

    def connection(self):
        self._connection = self._connection or self._listener.accept()[0]
        return self._connection

    def send(self, data):
        self.connection().sendall(data)

    def hang_up(self):
        if self._connection:
            self._connection.close()
        self._connection = None
