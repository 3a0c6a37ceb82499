"""Serves the folder `files` on three ports: with TLS only, without MLSD as vsftpd is, and plain.

While there is a file named `cut`, the next download of over 100 kB breaks off, and takes that file away.
The second port answers for a folder named `shut` as vsftpd does for one that it may not read.
"""

import os
import sys

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import DTPHandler, FTPHandler, TLS_FTPHandler
from pyftpdlib.servers import FTPServer, ThreadedFTPServer

password, *ports = sys.argv[1:]
FTPHandler.authorizer = accounts = DummyAuthorizer()
FTPHandler.auth_failed_timeout = 0.001
accounts.add_user("tester", password, "files", "elradfmw")
accounts.add_user("reader", password, "files", "elr")


class Secure(TLS_FTPHandler):
    certfile = "certificate.pem"
    tls_control_required = tls_data_required = True


class Old(FTPHandler):
    proto_cmds = {name: how for name, how in FTPHandler.proto_cmds.items() if name not in ("MLSD", "MLST")}  # noqa: RUF012

    def ftp_NLST(self, path):
        self.is_shut = path.endswith("/shut")
        return self.push_dtp_data(b"", cmd="NLST") if self.is_shut else super().ftp_NLST(path)

    def respond(self, reply, **named):
        if reply.startswith("226") and vars(self).pop("is_shut", False):
            reply = "226 Transfer done (but failed to open directory)."
        super().respond(reply, **named)


class Breaking(DTPHandler):
    def send(self, data):
        if self.tot_bytes_sent > 100_000 and os.path.exists("cut"):
            os.remove("cut")
            self.cmd_channel.close()
            return 0
        return super().send(data)


class Plain(FTPHandler):
    dtp_handler, use_sendfile = Breaking, False


secure, old, plain = (("127.0.0.1", int(port)) for port in ports)
# They share one loop. On one thread, the server loses active connections that several clients open at once.
servers = FTPServer(secure, Secure), ThreadedFTPServer(old, Old), FTPServer(plain, Plain)
servers[0].serve_forever()
