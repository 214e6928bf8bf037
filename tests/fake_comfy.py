"""ComfyUI's HTTP API with nothing behind it, for faults that are slow to cause in a real one."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@contextmanager
def fake_comfy(render):
    """`render(workflow)` gives (node id, file name, bytes), or None for a job lost in a restart."""
    history, files = {}, {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            if address.path == "/view":
                return self.reply(files.pop(parse_qs(address.query)["subfolder"][0]))
            job = address.path.removeprefix("/history/")
            self.reply(json.dumps({job: history.pop(job)} if job in history else {}).encode())

        def do_POST(self):
            job, body = str(uuid.uuid4()), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "prompt" in body and (result := render(body["prompt"])):
                node, name, files[job] = result
                shown = {"images": [{"filename": name, "subfolder": job, "type": "output"}]}
                history[job] = {"status": {"messages": []}, "outputs": {node: shown}}
            self.reply(json.dumps({"prompt_id": job}).encode())

        def reply(self, data):
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
