"""What a browser would make of a page, and text that tries to be more than text."""

from html.parser import HTMLParser

HOSTILE = [
    *["</script><script>alert(1)</script>", "</style>", "<img src=x onerror=alert(1)>", "<!--"],
    *['" onclick="x', "' onclick='x", "&amp;", "]]>", "--", ";", "\\", "[bold]", "=1+1", "$x$"],
    *["\x1b[2J", "a\0b", "a\nb", "\u202eabc", "東京"],
]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(markup)
        self.close()
        assert not self._open

    def handle_starttag(self, tag, attrs):
        element = {**dict(attrs), "tag": tag, "text": "", "children": []}
        self.elements.append(element)
        if self._open:
            self._open[-1]["children"].append(element)
        if tag not in ("input", "meta"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def find(self, tag, kind=None):
        found = (element for element in self.elements if element["tag"] == tag)
        return [e for e in found if kind is None or kind in e.get("class", "").split()]

    def texts(self, tag, kind=None):
        return [element["text"] for element in self.find(tag, kind)]

    def rows(self):
        return [[cell["text"] for cell in row["children"]] for row in self.find("tr")]

    def outline(self):
        """The elements and the names of their attributes, without any text."""
        return [(element["tag"], sorted(element)) for element in self.elements]
