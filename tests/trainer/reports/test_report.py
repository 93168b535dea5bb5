import base64
import re
from xml.etree import ElementTree

from rankq.shared.store.releases import experiments
from rankq.trainer.evaluation.results import ChannelPart, Contender, Evaluation, Interval
from rankq.trainer.reports import html
from tests.support.served_log import act, figures, serve

ODD = "<script>茶$\\x$\x01</script>"


def checked(path):
    """The page's text and the number of its charts, if it runs nothing and fetches nothing."""
    page = path.read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    for source in sources:
        chart = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert not any(element.tag.endswith("script") for element in chart.iter())
    assert "<script" not in page
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page), re.IGNORECASE)
    return page, len(sources)


def contender(name, ndcg):
    return Contender(
        name=name, ndcg=Interval(mean=ndcg, low=ndcg - 0.01, high=ndcg + 0.01), metrics={ODD: 0.5}
    )


def test_the_online_page_leads_with_its_conclusion_and_keeps_text_as_text(store, tmp_path):
    experiments.start(store, "r1", ODD, 0.5)
    serve(store, "q1", items=["a", "b"], channels=(ODD,))
    act(store, "ann", "a", "q1")
    html.write_online(tmp_path / "page.html", figures(store), ODD)
    page, charts = checked(tmp_path / "page.html")
    assert "<h1>Users clicked 50.0% of 2 items" in page
    assert "<title>&lt;script&gt;" in page
    assert charts == 4


def test_the_offline_page_leads_with_its_conclusion_and_keeps_text_as_text(tmp_path):
    evaluation = Evaluation(
        method=ODD,
        groups=100,
        contenders=[contender("ranker", 0.4), contender("popularity", 0.1), contender(ODD, 0.3)],
        channels=[ChannelPart(name=ODD, recall=0.5, only=0.1, served=0.2)],
        importance={ODD: 1.0},
        curves={ODD: [0.1, 0.2]},
        roc=[(0, 0), (0.2, 0.7), (1, 1)],
        samples={ODD: [2, 0, 1]},
    )
    html.write_offline(tmp_path / "page.html", evaluation, ODD)
    page, charts = checked(tmp_path / "page.html")
    assert "0.400, clearly above 0.300" in page
    assert charts == 5


def test_a_few_groups_show_nothing_clearly_and_many_metrics_run_down_the_page(tmp_path):
    contenders = [contender("ranker", 0.4), contender("popularity", 0.1)]
    contenders[0].metrics = {f"precision@{k}": k / 100 for k in range(1, 21)}
    html.write_offline(tmp_path / "page.html", Evaluation(method="", groups=2, contenders=contenders), "")
    page, _ = checked(tmp_path / "page.html")
    assert "0.400, against 0.100" in page
    assert "<th>precision@20</th><td>0.200</td><td>-</td>" in page


def test_pages_with_no_data_say_so(store, tmp_path):
    html.write_online(tmp_path / "online.html", figures(store), "")
    html.write_offline(tmp_path / "offline.html", Evaluation(method=""), "")
    assert "<h1>No data yet" in checked(tmp_path / "online.html")[0]
    assert "too little held-out data" in checked(tmp_path / "offline.html")[0]
