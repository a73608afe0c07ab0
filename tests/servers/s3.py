"""Real S3 servers on loopback: moto's, in a process of its own, and the one that ``.ci/seaweedfs`` starts."""

import functools
import subprocess
import sys
import uuid

from tests.servers.web import WebServer

ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"

# It serves until its standard input closes, so it cannot outlive the tests.
_PROGRAM = """
import logging, sys, threading
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
"""


class S3Server:
    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.url = f"http://127.0.0.1:{int(self._process.stdout.readline())}"
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()


@functools.cache
def _client(url):
    from botocore.config import Config
    from botocore.session import Session

    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return Session().create_client("s3", "us-east-1", endpoint_url=url, config=Config(proxies={}), **keys)


class Bucket:
    """A new bucket. ``options`` lead to it through ``front``, which logs requests and injects faults."""

    def __init__(self, server):
        from obstore.store import S3Store

        self.name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self._client = _client(server.url)
        self._client.create_bucket(Bucket=self.name)
        self.front = WebServer(upstream=server.url)
        self.options = {"key": ACCESS_KEY, "secret": SECRET_KEY, "client_kwargs": {"endpoint_url": self.front.url}}
        self.direct_options = self.options | {"client_kwargs": {"endpoint_url": server.url}}
        self._store = S3Store(
            self.name,
            endpoint=server.url,
            access_key_id=ACCESS_KEY,
            secret_access_key=SECRET_KEY,
            client_options={"allow_http": True},
        )

    def put(self, key, data):
        """Store bytes, or a file or a folder given as a ``Path``, and give the URL."""
        if isinstance(data, bytes) or data.is_file():
            self._store.put(key, data, use_multipart=False)
        else:
            for path in data.iterdir():
                self.put(f"{key}/{path.name}", path)
        return f"{self.url}/{key}"

    def put_version(self, key, data):
        """Turn versions on, store bytes, and give their version's ID."""
        self._client.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": "Enabled"})
        return self._client.put_object(Bucket=self.name, Key=key, Body=data)["VersionId"]

    def publish(self, key):
        """Let anonymous requests read an object."""
        self._client.put_object_acl(Bucket=self.name, Key=key, ACL="public-read")

    def get(self, key):
        return bytes(self._store.get(key).bytes())

    def delete(self, key):
        self._store.delete(key)

    def keys(self, prefix=""):
        return sorted(entry["path"] for page in self._store.list(prefix) for entry in page)

    def contents(self, prefix):
        """Every object under a prefix, by its key from there."""
        return {key[len(prefix) + 1 :]: self.get(key) for key in self.keys(prefix)}
