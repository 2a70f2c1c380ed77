import contextlib
import select
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on loopback to a daemon, and can lose what comes back."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Passage)
        host, port = target.split(":")
        self.target = (host, int(port))
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.passages = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def swallow_replies(self):
        """On the connections that are open now."""
        for passage in self.passages:
            passage.swallowing = True

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Passage(socketserver.BaseRequestHandler):
    swallowing = False

    def handle(self):
        self.server.passages.append(self)
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as daemon:
            while True:
                source = select.select([self.request, daemon], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is self.request:
                    daemon.sendall(data)
                elif not self.swallowing:
                    self.request.sendall(data)
