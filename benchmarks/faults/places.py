"""The servers, each behind a proxy. Jobs go through the proxies; the checks go straight to the servers."""

from __future__ import annotations

import contextlib
import functools
import socket
import socketserver
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support import catalogs, postgres, spark, stores
from tests.support.proxy import Proxy


class Disk:
    name = "disk"
    proxies: tuple[Proxy, ...] = ()

    def __init__(self, folder: Path) -> None:
        self.url, self.connections, self.direct = str(folder), {}, {}

    def put(self, key: str, data: bytes) -> None:
        Path(self.url, key).parent.mkdir(exist_ok=True)
        Path(self.url, key).write_bytes(data)

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return Path(self.url, key).read_bytes()
        return None

    def keys(self, folder: str) -> list[str]:
        found = Path(self.url, folder).rglob("*")
        return [str(path.relative_to(self.url)) for path in found if path.is_file()]


class ObjectStore:
    """Read with the vendor's SDK alone."""

    def __init__(self, name: str, bucket: stores.Bucket, *proxies: Proxy) -> None:
        self.name, self.url, self.proxies, self._bucket = name, bucket.url, proxies, bucket
        self.connections, self.direct = bucket.through(proxies[0].url).connections, bucket.connections
        self._client, self.put = bucket.locate().store.client, bucket.put

    def get(self, key: str) -> bytes | None:
        from azure.core.exceptions import ResourceNotFoundError
        from google.api_core.exceptions import NotFound

        name = self._bucket.name
        if self._bucket.kind == "s3":
            with contextlib.suppress(self._client.s3.exceptions.NoSuchKey):
                return self._client.s3.get_object(Bucket=name, Key=key)["Body"].read()
            return None
        with contextlib.suppress(ResourceNotFoundError, NotFound):
            if self._bucket.kind == "azure":
                return self._client.get_blob_client(name, key).download_blob().readall()
            return self._client.bucket(name).blob(key).download_as_bytes()
        return None

    def keys(self, folder: str) -> list[str]:
        name, prefix = self._bucket.name, folder + "/"
        if self._bucket.kind == "s3":
            pages = self._client.s3.get_paginator("list_objects_v2").paginate(Bucket=name, Prefix=prefix)
            return [item["Key"] for page in pages for item in page.get("Contents", ())]
        if self._bucket.kind == "azure":
            return [*self._client.get_container_client(name).list_blob_names(name_starts_with=prefix)]
        return [blob.name for blob in self._client.list_blobs(name, prefix=prefix)]


class Line(socketserver.ThreadingTCPServer):
    """Relays a database's connections. `rule(message)` gives "before" or "after" to drop the line there."""

    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.port = port, self.server_address[1]
        self.rule: Callable[[bytes], str | None] = lambda message: None
        self.messages = 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    server: Line

    def handle(self) -> None:
        self.is_dropping = False
        with socket.create_connection(("127.0.0.1", self.server.upstream)) as database:
            for end in (database, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._replies, args=(database,), daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                while message := self.request.recv(1 << 16):
                    self.server.messages += 1
                    drop = self.server.rule(message)
                    if drop == "before":
                        break
                    self.is_dropping = drop == "after"
                    database.sendall(message)
                    if self.is_dropping:
                        replies.join(0.5)
                        break
            # Also after a killed client's reset: while a thread reads the line, closing alone leaves it open.
            with contextlib.suppress(OSError):
                database.shutdown(socket.SHUT_RDWR)

    def _replies(self, database: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (reply := database.recv(1 << 16)) and not self.is_dropping:
                self.request.sendall(reply)
            self.request.shutdown(socket.SHUT_RDWR)


class Servers(contextlib.ExitStack):
    """Each starts when it is first needed."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.place = functools.cache(self._place)

    def subfolder(self, name: str) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def _place(self, name: str) -> Any:
        if name == "disk":
            return Disk(self.subfolder(name))
        if name == "rest":
            return self._rest()
        endpoint = self.enter_context(stores.running_store(name, self.folder))
        return ObjectStore(name, stores.new_bucket(name, endpoint), self.enter_context(Proxy(endpoint)))

    def _rest(self) -> ObjectStore:
        """SeaweedFS's table bucket, with its catalog's properties for the checks and for the jobs."""
        endpoints = self.enter_context(catalogs.seaweedfs(self.subfolder("rest")))
        properties = catalogs.new_rest_catalog(*endpoints)
        login = dict(zip(("login", "password"), catalogs.REST_KEYS.values()))
        connection = {**stores.aws_connection(endpoints[0]), **login}
        name = properties["prefix"]
        bucket = stores.Bucket(name, f"s3://lake@{name}", endpoints[0], {"lake": connection})
        place = ObjectStore("rest", bucket, *(self.enter_context(Proxy(url)) for url in endpoints))
        place.catalog = properties
        place.proxied_catalog = {
            **properties,
            "s3.endpoint": place.proxies[0].url,
            "uri": place.proxies[1].url,
        }
        return place

    @functools.cached_property
    def postgres(self) -> postgres.PostgresDatabase:
        return self.enter_context(postgres.running_postgres())

    @functools.cached_property
    def line(self) -> Line:
        return self.enter_context(Line(self.postgres.connection["port"]))

    @functools.cached_property
    def spark_master(self) -> str:
        return self.enter_context(spark.standalone_cluster(self.subfolder("spark")))
