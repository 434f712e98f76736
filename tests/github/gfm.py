"""Markdown as GitHub's own parser reads it."""

import re
from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options


class Rendered(HTMLParser):
    """`prose` is the text outside code, in which GitHub goes on to find mentions and references."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.comments, self.links, self.cells = [], [], [], []
        self.text = self.prose = ""
        self._open = []
        options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options))
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._open.append(tag)
        self.prose += " "
        if tag == "a":
            self.links.append(dict(attrs).get("href"))
        if tag == "td":
            self.cells.append("")

    def handle_endtag(self, tag):
        self.prose += " "
        if tag in self._open:
            self._open.remove(tag)

    def handle_comment(self, data):
        self.comments.append(data.strip())

    def handle_data(self, data):
        shown = data.replace("\u200b", "")
        self.text += shown
        if "td" in self._open:
            self.cells[-1] += shown
        if "code" not in self._open:
            self.prose += data

    @property
    def mentions(self):
        return re.findall(r"(?<![A-Za-z0-9])@[A-Za-z0-9]+", self.prose)

    @property
    def references(self):
        return re.findall(r"#\d+|(?<![A-Za-z0-9])GH-\d+", self.prose, re.IGNORECASE | re.ASCII)
