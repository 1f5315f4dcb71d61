"""A contract for import-linter, whose own way to pass over annotations would hold for the layers too."""

import grimp
from importlinter.contracts.acyclic_siblings import AcyclicSiblingsContract


class AcyclicAtRunTime(AcyclicSiblingsContract):
    """No cycles among a folder's files and subfolders. Imports under TYPE_CHECKING do not count."""

    def check(self, graph, verbose, **options):
        packages = self.session_options["root_packages"]
        at_run_time = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
        return super().check(at_run_time, verbose, **options)
