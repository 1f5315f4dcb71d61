"""Iceberg and Delta tables for the tests, each with a reader that shares no code with ours."""

import contextlib
import json
import shutil
import uuid
from pathlib import Path

import pytest

from tests.support.processes import free_port, is_listening, serve, wait_until

WEED = shutil.which("weed") or Path(__file__).parents[2] / ".tools/conda/bin/weed"
REST_KEYS = {"access-key-id": "dummy-rest-key", "secret-access-key": "dummy-rest-secret"}


def sorted_rows(rows):
    """Tuples in one order, whatever they hold."""
    return sorted((tuple(row.values() if isinstance(row, dict) else row) for row in rows), key=repr)


class LakeTable:
    """`rows` and `arrow` read it with the format's own library."""

    def rows(self):
        return sorted_rows(self.arrow().to_pylist())

    def collect(self, plan, **options):
        return sorted_rows(record.as_dict() for record in self.read(plan, **options).collect())

    def litter(self):
        """Data files and manifests that no version names, and markers of unfinished writes."""
        found = {path.name for pattern in ("*w1-*", "*.avro") for path in self.folder.rglob(pattern)}
        return sorted(found - self.named_files() if self.exists() else found)


class IcebergTable(LakeTable):
    name = target = "marts.t"

    def __init__(self, root):
        self.folder = root / "warehouse/marts/t"
        self.properties = {"uri": f"sqlite:///{root}/catalog.db", "warehouse": f"file://{root}/warehouse"}
        connection = {"conn_type": "iceberg", "host": self.properties["uri"]}
        self.connections = {
            "warehouse": {**connection, "extra": {"type": "sql", "warehouse": f"{root}/warehouse"}}
        }
        self._catalog = None

    @property
    def catalog(self):
        from pyiceberg.catalog.sql import SqlCatalog

        self._catalog = self._catalog or SqlCatalog("warehouse", **self.properties)
        return self._catalog

    def close(self):
        if self._catalog:
            self._catalog.close()

    def write(self, rows, **options):
        return rows.write_iceberg_table("warehouse", self.name, **options)

    def sink(self, **options):
        from wayang_airflow import IcebergSink

        return IcebergSink("warehouse", self.name, **options)

    def read(self, plan, **options):
        return plan.read_iceberg_table("warehouse", self.name, **options)

    def handle(self, plan):
        return plan.iceberg_table("warehouse", self.name)

    def load(self):
        return self.catalog.load_table(self.name)

    def create(self, schema, **options):
        self.catalog.create_namespace_if_not_exists("marts")
        return self.catalog.create_table(self.name, schema, **options)

    def exists(self):
        return self.catalog.table_exists(self.name)

    def arrow(self):
        return self.load().scan().to_arrow()

    def live_files(self):
        return {task.file.file_path.rpartition("/")[2] for task in self.load().scan().plan_files()}

    def named_files(self):
        table = self.load()
        manifests = {manifest for snapshot in table.snapshots() for manifest in snapshot.manifests(table.io)}
        paths = [
            *(snapshot.manifest_list for snapshot in table.snapshots()),
            *(manifest.manifest_path for manifest in manifests),
            *(entry.data_file.file_path for m in manifests for entry in m.fetch_manifest_entry(table.io)),
        ]
        return {path.rpartition("/")[2] for path in paths}

    def append_elsewhere(self, rows):
        self.load().append(rows)

    def compact(self):
        self.load().overwrite(self.arrow())

    def forget_history(self):
        table = self.load()
        old = [
            s.snapshot_id for s in table.snapshots() if s.snapshot_id != table.metadata.current_snapshot_id
        ]
        table.maintenance.expire_snapshots().by_ids(old).commit()
        assert len(self.load().snapshots()) == 1


class DeltaTable(LakeTable):
    def __init__(self, root):
        self.folder = root / "t"
        self.target = str(self.folder)
        self.connections = {}

    def write(self, rows, **options):
        return rows.write_delta_table(self.target, **options)

    def sink(self, **options):
        from wayang_airflow import DeltaSink

        return DeltaSink(self.target, **options)

    def read(self, plan, **options):
        return plan.read_delta_table(self.target, **options)

    def handle(self, plan):
        return plan.delta_table(self.target)

    def load(self):
        import deltalake

        return deltalake.DeltaTable(self.target)

    def create(self, schema, **options):
        import deltalake

        return deltalake.DeltaTable.create(self.target, schema, **options)

    def exists(self):
        return any(self.folder.glob("_delta_log/*.json"))

    def arrow(self):
        import pyarrow as pa

        return pa.table(self.load().scan())

    def live_files(self):
        return {uri.rpartition("/")[2] for uri in self.load().file_uris()}

    def actions(self, kind):
        lines = (
            line
            for path in sorted(self.folder.glob("_delta_log/*.json"))
            for line in path.read_text().splitlines()
        )
        return [action[kind] for action in map(json.loads, lines) if kind in action]

    def commit(self, *actions):
        """As another engine would."""
        log = self.folder / "_delta_log"
        version = int(max(log.glob("*.json")).stem) + 1
        (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))

    @staticmethod
    def features(*names, reading=True):
        listed = {"readerFeatures": names if reading else [], "writerFeatures": names}
        return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **listed}}

    def named_files(self):
        named = self.actions("add") + self.actions("remove")
        # The commits before a checkpoint may be gone.
        first = min(self.folder.glob("_delta_log/*.json"))
        inherited = self.live_files() if int(first.stem) else set()
        return inherited | {action["path"].rpartition("/")[2] for action in named}

    def append_elsewhere(self, rows):
        import deltalake

        deltalake.write_deltalake(self.target, rows, mode="append")

    def compact(self):
        assert self.load().optimize.compact()["numFilesRemoved"]

    def forget_history(self):
        self.load().alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        self.load().create_checkpoint()
        self.load().cleanup_metadata()
        assert len(list(self.folder.glob("_delta_log/*.json"))) == 1


@pytest.fixture
def iceberg_table(tmp_path):
    table = IcebergTable(tmp_path)
    yield table
    table.close()


@pytest.fixture
def delta_table(tmp_path):
    return DeltaTable(tmp_path)


@pytest.fixture(params=["iceberg", "delta"])
def lake_table(request):
    return request.getfixturevalue(f"{request.param}_table")


@contextlib.contextmanager
def seaweedfs(folder):
    """The endpoints of its S3 server and of its Iceberg REST catalog."""
    credentials = {"accessKey": REST_KEYS["access-key-id"], "secretKey": REST_KEYS["secret-access-key"]}
    identity = {"name": "tests", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in [*names, "s3.port.iceberg"]}
    options = (
        "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -filer -s3 -s3.config=s3.json -dir=. "
        "-volume.max=200 -master.volumeSizeLimitMB=256 -volume.preStopSeconds=0"
    )
    command = [WEED, "server", *options.split(), *(f"-{name}={port}" for name, port in ports.items())]
    with serve(command, ports["s3.port.iceberg"], folder / "server.log", cwd=folder) as server:
        wait_until(lambda: is_listening(ports["s3.port"]), "SeaweedFS's S3 server")
        yield f"http://127.0.0.1:{ports['s3.port']}", f"http://127.0.0.1:{ports['s3.port.iceberg']}"
        server.kill()  # asked politely, it takes over ten seconds


@pytest.fixture(scope="session")
def rest_server(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as endpoints:
        yield endpoints


@pytest.fixture
def rest_catalog(rest_server):
    return new_rest_catalog(*rest_server)


def new_rest_catalog(s3, uri):
    """PyIceberg's properties for a new table bucket."""
    import boto3

    bucket = f"b{uuid.uuid4().hex[:12]}"
    session = boto3.Session(*REST_KEYS.values(), region_name="us-east-1")
    session.client("s3tables", endpoint_url=s3).create_table_bucket(name=bucket)
    return {
        "uri": uri,
        "prefix": bucket,
        "warehouse": f"s3://{bucket}/",
        "rest.sigv4-enabled": "true",
        "rest.signing-region": "us-east-1",
        "rest.signing-name": "s3",
        "s3.endpoint": s3,
        "client.region": "us-east-1",
        **{f"client.{name}": value for name, value in REST_KEYS.items()},
    }
