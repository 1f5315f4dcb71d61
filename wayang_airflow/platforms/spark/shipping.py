"""The driver's side of getting code to the executors."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wayang_airflow.core import secrets
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import PlanError
from wayang_airflow.platforms.rows import modules
from wayang_airflow.platforms.rows.shipping import dump_on_driver
from wayang_airflow.platforms.spark import internals
from wayang_airflow.platforms.spark.sessions import Cluster
from wayang_airflow.platforms.spark.worker import Code, Shipment, Task, share_classes_with_pyspark


def stays_on_driver(value: Any) -> bool:
    """Whether a split or a writer needs this process's JVM, which no executor's Python can reach."""
    hdfs = sys.modules.get("wayang_airflow.storage.stores.hdfs")
    if hdfs is None:
        return False
    try:
        dump_on_driver(value)
    except Exception as error:  # any other failure comes again, with its place, when it is sent
        return isinstance(error, hdfs.OnlyOnDriver)
    return False


class Shipper:
    """Pickles one job's code, and sends along whatever that code needs."""

    def __init__(self, env: JobEnvironment, cluster: Cluster, session: Any) -> None:
        self._cluster, self._session = cluster, session
        self.job_id = uuid.uuid4().hex
        self._archives: list[str] = []
        self._unsent: dict[str, Path] = {}
        self._seen: set[str] = set()
        self._classes: dict[type, tuple[str, str, bytes]] = {}
        for path in env.udf_files:
            self._add_file(Path(path))
        self.add_modules_of(env.udf_objects)

    def dumps(self, value: Any, what: str) -> bytes:
        """`what` starts the sentence of an error: "The function of map at jobs.py:3"."""
        try:
            blob, pickler = dump_on_driver(value)
        except PlanError as error:  # one of our own objects, which knows its remedy
            raise PlanError(f"{what} cannot be sent to Spark: {error}") from None
        except Exception as error:
            raise PlanError(
                secrets.redact(
                    f"{what} cannot be sent to Spark: {error}. Make such an object inside the function or in "
                    'ExtendedFunction.open, or keep the operator here with .with_target_platforms("local").'
                )
            ) from error
        self._add_imports(pickler.imports)
        for cls in pickler.classes:
            self._add_class(cls)
        return blob

    def task(self, stages: Sequence[Code]) -> Task:
        """Make it after all that feeds it was pickled: it must know the class of every element."""
        self._send_our_package()
        if self._unsent:
            self._archives.append(self._send(modules.archive(self._unsent)))
            self._unsent = {}
        return Task(
            Shipment(self.job_id, tuple(self._archives), tuple(self._classes.values())), tuple(stages)
        )

    def prepare_pyspark(self, operator: Any) -> None:
        """A custom operator's own functions are pickled by PySpark, which must learn what goes by value."""
        from pyspark import cloudpickle as theirs

        names = {type(operator).__module__}
        # It is never sent itself, so it need not pickle. Pickling only shows which modules it uses.
        with contextlib.suppress(Exception):
            names |= dump_on_driver(type(operator))[1].modules
        for name in filter(modules.is_users_module, names):
            theirs.register_pickle_by_value(sys.modules[name])
        share_classes_with_pyspark()
        self._send_our_package()

    def add_modules_of(self, objects: Iterable[Any]) -> None:
        for value in objects:
            name = modules.module_name_of(value) or ""
            self._add_files(modules.files_of(name.partition(".")[0]))
            if isinstance(value, type) or not callable(value):
                self.dumps(value if isinstance(value, type) else type(value), f"The class in {name}")

    def _add_class(self, cls: type) -> None:
        named = getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls
        if named and cls.__module__ != "__main__" and cls not in self._classes:
            self._classes[cls] = (cls.__module__, cls.__qualname__, dump_on_driver(cls)[0])

    def _add_imports(self, names: Iterable[str]) -> None:
        pending = set(names)
        while pending := pending - self._seen:
            self._seen.add(name := pending.pop())
            for location in modules.users_locations(name):
                files = modules.files_under(location, everything=False)
                self._unsent.update(files)
                pending.update(*map(modules.imported_by_file, files.values()))

    def _add_files(self, files: dict[str, Path]) -> None:
        self._unsent.update(files)
        self._seen.update(Path(name).parts[0].removesuffix(".py") for name in files)
        self._add_imports(set().union(*map(modules.imported_by_file, files.values())))

    def _add_file(self, path: Path) -> None:
        if not path.is_file():
            raise PlanError(f"There is no file {path}, which with_udf_files names. Correct the path.")
        if path.suffix == ".py":
            self._add_files({path.name: path})
        elif path.suffix not in (".zip", ".whl", ".jar") or not zipfile.is_zipfile(path):
            raise PlanError(
                f"with_udf_files takes .py, .zip, .whl and .jar files, and {path} is none of them."
            )
        elif path.suffix == ".jar":
            self._send(path.read_bytes(), ".jar")
        else:
            self._archives.append(self._send(path.read_bytes()))

    def _send_our_package(self) -> None:
        if not self._cluster.has_our_package:
            self._send(modules.our_archive(), importable=True)
            self._cluster.has_our_package = True

    def _send(self, content: bytes, suffix: str = ".zip", importable: bool = False) -> str:
        """Named by content, since Spark refuses a second file under a name that it has seen."""
        cluster, name = self._cluster, modules.name_by_content(content, suffix)
        with cluster.shipping_lock:
            if name in cluster.shipped:
                return name
            if cluster.is_connect:
                with tempfile.TemporaryDirectory() as folder:
                    Path(folder, name).write_bytes(content)
                    is_file = not importable and suffix != ".jar"
                    self._session.addArtifacts(os.path.join(folder, name), pyfile=importable, file=is_file)
            else:
                context = self._session.sparkContext
                # Executors fetch it for as long as the session lives.
                path = Path(internals.scratch_folder(self._session), name)
                path.write_bytes(content)
                if suffix == ".jar":
                    internals.add_jar(self._session, str(path))
                else:
                    (context.addPyFile if importable else context.addFile)(str(path))
            cluster.shipped.add(name)
        return name
