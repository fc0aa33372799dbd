"""Finding one's way about a round's page, in a real browser: filters, links and the address."""

import pytest

from compliance.make_samples import llama_run, write_result
from mlptools.cli import main
from tests.browser import chromium, open_page, tab  # noqa: F401
from tests.helpers import cli_json

# ruff: noqa: F811

# Each system's organisation, folder, accelerator, nodes of eight accelerators, and minutes. Twin has Box's logs.
SYSTEMS = {
    "Box": ("Alpha", "box_n1", "NVIDIA B200-SXM-180GB", 1, 80),
    "Pod 8 racks": ("Alpha", "pod_n64", "NVIDIA GB200", 64, 8),
    "Rack": ("Beta", "rack_n16", "NVIDIA B200", 16, 18),
    "Twin": ("Beta", "twin_n1", "MI355X", 1, 80),
    "Tower": ("Gamma", "tower_n1", "MI355X", 1, 70),
}
BOX, POD, RACK, TWIN, TOWER = (f"#result-{each[0]}--results--{each[1]}--llama31_8b" for each in SYSTEMS.values())


@pytest.fixture(scope="module")
def round_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("search") / "round"
    for name, (organisation, folder, model, nodes, minutes) in SYSTEMS.items():
        runs = [llama_run(minutes * 10 + index, minutes + index / 10) for index in range(2 if name == "Rack" else 10)]
        fields = {"system_name": name, "accelerator_model_name": model, "number_of_nodes": str(nodes)}
        write_result(root / organisation, runs, folder, status="sold out" if name == "Tower" else "Preview", **fields)
    assert main(["report", str(root), "-o", str(root.with_name("round.html"))]) == 0
    return root


@pytest.fixture
def page(open_page, round_folder):
    return open_page(round_folder.with_name("round.html"))


def test_both_halves_of_a_pair_link_to_each_other(page, round_folder):
    for one, other in ((BOX, TWIN), (TWIN, BOX)):
        assert page.locator(f"{one} .findings li", has_text="[same-logs]").locator("a").get_attribute("href") == other
    findings = [each for folder in cli_json("check", round_folder)["folders"] for each in folder["findings"]]
    assert [each["other_path"] for each in findings if "other_path" in each] == [
        str(round_folder / "Alpha/results/box_n1/llama31_8b")
    ]
