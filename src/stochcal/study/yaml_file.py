"""From a YAML file to plain keys and values, or to one line that says what is wrong with it."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from stochcal.core.errors import StudyError

# Aliases of aliases can make a few lines stand for gigabytes.
_MOST_CHARACTERS = 1_000_000
_LONGEST_PROBLEM = 500


class _Constructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        _written_out(node, {})
        return super().construct_document(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError, LookupError, OverflowError:
            kind = str(node.tag).rpartition(":")[2]
            raise _fault(node, f"{node.value!r} is not a valid {kind}") from None

    def integer_or_name(self, node: Any) -> Any:
        """YAML would take a USGS column, such as 04_00010_00003, for a number."""
        named = re.fullmatch(r"\d+(_\d{5})+|00\d{3}", str(node.value))
        return node.value if named else self.construct_yaml_int(node)

    def date_or_text(self, node: Any) -> Any:
        """The key that wants a date can best say that 2001-02-30 is none."""
        try:
            return self.construct_yaml_timestamp(node)
        except ValueError:
            return node.value


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.integer_or_name)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.date_or_text)


def read_yaml(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.composer.warn_double_anchors = False
    try:
        return yaml.load(path.read_bytes())
    except OSError as error:
        raise StudyError(f"{path}: {error.strerror}") from None
    except RecursionError:
        raise StudyError(f"{path.name}: its lists or mappings are nested too deeply") from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path.name}, line {mark.line + 1}" if mark else path.name
        problem = str(getattr(error, "problem", error)) or "this is not valid YAML"
        raise StudyError(f"{place}: {one_line(problem)}") from None


def one_line(problem: str) -> str:
    """The start and the end of a message, which may quote a long value."""
    problem, half = re.sub(r"\s*\n\s*", " ", problem), _LONGEST_PROBLEM // 2
    return problem if len(problem) <= 2 * half else f"{problem[:half]} … {problem[-half:]}"


def _written_out(node: Node, sizes: dict[int, int | None]) -> int:
    """The characters that a node would take without aliases. Each node is visited once."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 2
    if id(node) not in sizes:
        sizes[id(node)], children = None, node.value
        if isinstance(node, MappingNode):
            for key, value in children:
                if not isinstance(key, ScalarNode):
                    # An alias bears its anchor's line, so the value shows the place.
                    raise _fault(
                        value, "a key must be a name, not a list, a mapping or their alias"
                    )
            children = [child for pair in children for child in pair]
        sizes[id(node)] = 2 + sum(_written_out(child, sizes) for child in children)
    if (size := sizes[id(node)]) is None:
        raise _fault(node, "an alias lies within its own anchor")
    if size > _MOST_CHARACTERS:
        raise _fault(
            node, f"with its aliases written out, this is over {_MOST_CHARACTERS:,} characters"
        )
    return size


def _fault(node: Node, problem: str) -> ConstructorError:
    return ConstructorError(problem=problem, problem_mark=node.start_mark)
