"""Renders the templates of the report and the model card, escaping the names that come from the user's files."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from accelvision_common.console import number

# Anything but letters, digits, spaces, slashes and hyphens. An underscore within a word is not emphasis.
_MAY_BE_MARKUP = re.compile(r"[\x00-\x1f!-,.:-@\[-^`{-\x7f]|(?<![^\W_])_|_(?![^\W_])")


@cache  # an environment keeps its compiled templates
def _environment(is_html: bool) -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=is_html, undefined=StrictUndefined)
    templates.filters |= {"number": number, "literal": _markdown_literal}
    return templates


def render(template: str, **values: Any) -> str:
    text = _environment(template.endswith(".html")).get_template(template).render(values) + "\n"
    return text.encode("utf-8", "backslashreplace").decode()  # a file name need not be UTF-8


def _markdown_literal(text: str) -> str:
    """Character references show as the characters, and never act as Markdown or HTML."""
    return _MAY_BE_MARKUP.sub(lambda match: f"&#{ord(match[0])};", text)
