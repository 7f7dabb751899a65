"""The library's code on which each stage depends."""

from collections.abc import Sequence

from stochcal.core.digest import digest
from stochcal.core.library import LIBRARY, CodeDigests
from stochcal.pipeline.table import STAGES
from stochcal.study.methods import METHODS
from stochcal.study.model import Study

_GLUE = "pipeline.stages"
# These reach all the rest, so they count for their own code alone.
_HELPERS = ("pipeline.results", "core.threads", "core.storage", "data.tables.write")


class Sources:
    def __init__(self, study: Study, digests: CodeDigests) -> None:
        self.study, self.digests = study, digests
        self._known: dict[str, str] = {}

    def of(self, name: str) -> str:
        """With that of the stages before it, whose code comes along with the objects they store."""
        if name not in self._known:
            self._known[name] = digest([self._own(name), *map(self.of, STAGES[name].reads)])
        return self._known[name]

    def _own(self, name: str) -> list[str]:
        stage, digests = STAGES[name], self.digests
        if stage.kind == "wave":
            return [digests.modules(digests.reached(self._built_in("section"), _unused))]
        module, _, function = stage.entry.partition(":")
        own, roots = digests.function(module, function) if module == _GLUE else ("", [module])
        if stage.kind == "analysis":
            roots = [*roots, "report.sections", *filter(None, [stage.chart])]
        modules = digests.reached([*roots, *self._built_in("hooks")], _unused)
        if "surrogates.emulate" in modules:  # It finds a method by name, and an analysis any.
            methods = METHODS.values() if stage.kind == "analysis" else self.study.possible_methods
            fits = [method.fit.partition(":")[0] for method in methods]
            modules = digests.reached([*modules, *fits], _unused)
        templates = (LIBRARY / "report/templates").glob("[!.]*[!~]") if stage.kind == "page" else ()
        return [own, digests.modules({*modules, *_HELPERS}), *map(digests.file, sorted(templates))]

    def _built_in(self, module: str) -> list[str]:
        name = getattr(self.study.simulator, "builtin", None)
        return [f"builtin.{name}.{module}"] if name else []


def code_digest(digests: CodeDigests, modules: Sequence[str]) -> str:
    return digests.modules(digests.reached(modules, _unused))


def _unused(importer: str, imported: str) -> bool:
    """A design, once chosen, is kept. A report reaches the code of pages by its own imports."""
    pages = importer == "report.sections" and imported in ("report.page", "report.tables")
    return pages or (importer, imported) == ("inference.campaign", "inference.design")
