from html.parser import HTMLParser

from hushkube.bench.page import page
from hushkube.bench.plans import PRESETS
from hushkube.bench.results import FIGURES, BenchReport, BenchRun, Objective, Plot


def test_percentiles_are_samples_that_were_seen():
    run = BenchRun("a")
    run.note_spread("start", [n / 1000 for n in range(200, 0, -1)])
    assert run.figures == {"start_p50_ms": 100, "start_p99_ms": 198}


def test_an_objective_is_missed_by_any_run_and_by_a_figure_that_is_absent():
    runs = [BenchRun("a", figures={"fill_s": 1, "fill_pods_per_s": 9, "idle_writes": 0}) for _ in range(2)]
    runs[1].figures["fill_s"] = 3
    objectives = {
        "fill_s": Objective(2),
        "fill_pods_per_s": Objective(5, at_least=True),
        "idle_writes": Objective(0),
        "rss_mib": Objective(1),
    }
    assert BenchReport("t", runs, objectives).missed() == ["fill_s", "rss_mib"]


def test_every_objective_of_a_preset_is_a_figure():
    assert {name for preset in PRESETS.values() for name in preset.plan.objectives} <= FIGURES.keys()


def test_the_page_has_its_plots_inline_and_keeps_text_as_text():
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    run = BenchRun(
        "<script>",
        figures={"fill_s": 1},
        plots=[Plot("<img>", "x", "y", [(0, 0), (0.013, 12345)]), Plot("flat", "x", "y", [(0, 0)])],
    )
    parser.feed(page(BenchReport("<link>", [run], {})))
    assert tags.count("polyline") == 2 and not {"script", "img", "link"} & set(tags)
