"""The source of a call to a user's function or reference, with a `{field}` for each input and option."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from opconform.harness.declared.example import Example

# What the reference's process has in scope.
REFERENCE, CONSTANTS = "_reference", "_constants"


@dataclass(frozen=True)
class Spelling:
    """How one of the two is called."""

    callee: str
    arguments: Sequence[str]
    keywords: Mapping[str, str]
    state: Mapping[str, str] | None = None  # for a module: by input, its own name for it

    @property
    def call(self) -> str:
        if not self.state:
            given = [*self.arguments, *(f"{key}={value}" for key, value in self.keywords.items())]
            return f"{self.callee}({', '.join(given)})"
        state = ", ".join(f"{dotted!r}: {{{name}}}" for name, dotted in self.state.items())
        keywords = ", ".join(f"{key!r}: {value}" for key, value in self.keywords.items())
        given = ["_s := {{" + state + "}}", f"({''.join(f'{each}, ' for each in self.arguments)})"]
        given += ["{{" + keywords + "}}"] * bool(keywords)
        return f"torch.func.functional_call({self.callee}, {', '.join(given)})"

    def afterwards(self, name: str) -> str:
        """An input, once the call has been made. A module may have put another tensor in a buffer's place."""
        return f"_s[{self.state[name]!r}]" if self.state and name in self.state else f"{{{name}}}"

    def with_inputs(self, names: Collection[str]) -> str:
        """What is returned, and a dict of these inputs."""
        return f"({self.call}, dict({', '.join(f'{name}={self.afterwards(name)}' for name in names)}))"

    def giving(self, paths: Sequence[str], updated: Sequence[str] = (), first: str = "") -> str:
        """The returned tensors at these paths, and then the updated inputs. `first` runs before."""
        steps = [*filter(None, [first]), f"_r := {self.call}"]
        results = [
            *(f"_r{path}".replace("{", "{{").replace("}", "}}") for path in paths),
            *map(self.afterwards, updated),
        ]
        return f"({', '.join(steps + results)})[{len(steps)}{':' * (len(results) > 1)}]"


def from_example(
    example: Example,
    callee: str,
    constants: str,
    is_module: bool,
    options: Collection[str],
    without: Collection[str] = (),
) -> Spelling:
    """`options` go by keyword unless the example has them. The inputs in `without` are not passed."""
    arguments, keywords = [], {name: f"{{{name}}}" for name in options if name not in example.options}
    for each in example.arguments:
        if each.template.strip("{}") not in without:
            text = each.template or f"{constants}[{each.key!r}]"
            if isinstance(each.key, str):
                keywords[each.key] = text
            else:
                arguments.append(text)
    keywords |= {name: f"{{{name}}}" for name in example.state if not is_module}
    return Spelling(callee, arguments, keywords, example.state if is_module else None)
