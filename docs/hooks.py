"""Fills the manual's pages of commands and API from the code."""

import respona
from respona.cli import app
from respona.settings import Options, meanings


def _commands(parent, path):
    for name in (name for name in parent if not name.startswith("-")):
        if (command := parent[name]).default_command is None:
            yield from _commands(command, f"{path} {name}")
            continue
        yield f"\n## {path} {name}\n\n{command.help.split('Args:')[0]}\n\n| Option | Default | Meaning |\n|---|---|---|"
        for own in command.assemble_argument_collection(parse_docstring=True):
            if own.show and not own.children:
                default = "required" if own.required else own.field_info.default
                yield f"| `{own.name}` | {'' if default in (None, ()) else default} | {own.parameter.help} |"


def _api():
    for package in (respona, respona.spikes, respona.images, respona.movies, respona.studies):
        yield f"\n## {package.__name__}\n"
        for name in package.__all__:
            if isinstance(value := getattr(package, name), type) and issubclass(value, Options):
                yield f"\n### {name}\n\n| Setting | Default | Meaning |\n|---|---|---|"
                meaning = meanings(value)
                yield from (
                    f"| `{key}` | `{own.default!r}` | {meaning[key]} |" for key, own in value.model_fields.items()
                )
            elif callable(value):
                yield f"\n::: {value.__module__}.{name}\n"


def on_page_markdown(markdown, **_):
    for mark, lines in (("<!-- commands -->", _commands(app, "respona")), ("<!-- api -->", _api())):
        markdown = markdown.replace(mark, "\n".join(lines)) if mark in markdown else markdown
    return markdown
