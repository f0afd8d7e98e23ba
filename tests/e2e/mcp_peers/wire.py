"""An agent that sends MCP servers whatever bytes it is told to. Text stands for bytes as Latin-1.

Each line of its input is a JSON array, of an order and its arguments. Each is answered by a line.
"""

import functools
import json
import queue
import subprocess
import sys
import threading


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Local:
    def __init__(self, command):
        self.inbox = queue.Queue()
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE, bufsize=1 << 16)
        in_background(self.listen)

    def listen(self):
        for line in self.process.stdout:
            self.inbox.put({"text": line[:-1].decode("latin-1")})
        self.inbox.put(None)

    def send(self, data, _):
        try:
            self.process.stdin.write(data + b"\n")
            self.process.stdin.flush()
        except BrokenPipeError:
            pass

    def close(self):
        try:
            self.process.stdin.close()
        except BrokenPipeError:
            pass
        return {"stderr": self.process.stderr.read().decode(), "status": self.process.wait()}


@functools.cache
def trust():
    import ssl
    return ssl.create_default_context()


class Remote:
    """Each message has a connection to itself."""

    def __init__(self, host):
        self.inbox = queue.Queue()
        self.host = host

    def listen(self, connection):
        try:
            reply = connection.getresponse()
        except ConnectionError:
            return self.inbox.put(None)
        texts = [reply.read().decode("latin-1")]
        if reply.getheader("Content-Type") == "text/event-stream":
            texts = [line[5:].removeprefix(" ") for line in texts[0].split("\n")
                     if line.startswith("data:")]
        for text in texts:
            self.inbox.put({"text": text, "status": reply.status})
        connection.close()

    def send(self, data, headers):
        import http.client
        connection = http.client.HTTPSConnection(self.host, context=trust())
        try:
            connection.request("POST", "/mcp", data, {
                "Content-Type": "application/json",
                "Accept": "application/json, text/event-stream", **headers})
        except OSError:
            pass  # A refusal may come before the whole body has gone.
        in_background(self.listen, connection)


links = []


def connect(where):
    links.append(Local(where) if isinstance(where, list) else Remote(where))
    return len(links) - 1


def run(script):
    done = subprocess.run(["bash", "-c", script], stdin=subprocess.DEVNULL, capture_output=True,
                          text=True)
    return {"status": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


ORDERS = {
    "connect": connect,
    "send": lambda link, text, headers: links[link].send(text.encode("latin-1"), headers),
    "receive": lambda link: links[link].inbox.get(),
    "close": lambda link: links[link].close(),
    "run": run,
}

if __name__ == "__main__":
    for line in sys.stdin:
        order, *arguments = json.loads(line)
        print(json.dumps(ORDERS[order](*arguments)), flush=True)
