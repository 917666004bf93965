from dataclasses import replace
from html.parser import HTMLParser

import networkx
import pytest

from cvxou.estimation.records import Finding


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.words = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data


def test_the_report_stands_alone_and_keeps_names_as_text(rich, tmp_path):
    failed = Finding("volatility", 9.0, 1e-5, "", "The <i>errors</i> allow for it.", True)
    odd = replace(rich, names=("<script>x</script>", r"$\oops{$", '"><a href=x>'), findings=(failed,))
    odd.report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "a", "i", "link"}
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 3
    order = [
        "Caution",
        r"a high <script>x</script> pushes $\oops{$ up",
        "The network",
        "Diagnostics",
        "Forecasts",
    ]
    places = [page.words.index(phrase) for phrase in [*order, "Tables"]]
    assert places == sorted(places)
    with pytest.raises(FileExistsError):
        odd.report(tmp_path / "report.html")


@pytest.mark.parametrize("changes", [{}, {"uncertainty": None}])
def test_the_graph_has_positive_strengths_and_survives_graphml(fit, tmp_path, changes):
    networkx.write_graphml(replace(fit, **changes).to_networkx(), tmp_path / "network.graphml")
    graph = networkx.read_graphml(tmp_path / "network.graphml")
    assert list(graph) == list(fit.names)
    assert dict(networkx.get_edge_attributes(graph, "sign")) == {("rain", "river"): 1, ("river", "price"): -1}
    assert all(edge["weight"] == edge["strength"] > 0 for edge in graph.edges.values())
    assert graph.edges["rain", "river"]["drift"] == -0.8
    assert list(fit.to_networkx(fdr=0.05).edges) == [("rain", "river")]
