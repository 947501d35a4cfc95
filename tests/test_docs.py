"""The manual's commands do what it says, and its links lead somewhere.

A block marked `sh` is run. A `text` block after it has lines that its output must contain, with `…` for any text.
A block marked `shell` needs root, other machines or the internet, and is not run.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.images import image_file
from tests.rigs.programs import program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# With a network and processes of their own, the commands can use the default ports, and nothing outlives them.
ISOLATED = "unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"
IN_ANOTHER_TERMINAL = """
({commands}) >{output} 2>&1 &
until grep --quiet --no-messages 'export KUBECONFIG' {output}; do kill -0 $!; sleep 0.05; done
(eval "$(grep export {output})"; until kubectl get nodes | grep --quiet --word-regexp Ready; do sleep 0.05; done)
"""


def blocks(page):
    return BLOCK.findall((ROOT / "docs" / page).read_text())


def nginx_stand_in(folder):
    """No test may reach a public registry, so the tutorial's image is a web server of busybox."""
    files = {"www": None, "www/index.html": b"<h1>Welcome to nginx!</h1>\n"}
    return image_file(folder, "nginx:1.29", files, Cmd=["sh", "-c", "trap exit TERM; httpd -f -h /www & wait"])


def matches(expected, output):
    """Columns may be of any width."""
    pattern = ".*".join(map(re.escape, " ".join(expected.split()).split("…")))
    return any(re.fullmatch(pattern, " ".join(line.split())) for line in output.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "tutorial.md",
        *(f"guides/{name}.md" for name in ("application", "operator", "envtest", "explore", "simulation", "ci")),
    ],
)
def test_the_commands_of_a_page(page, tmp_path):
    script = f"set -e\n{program('ip')} link set lo up\n"
    if page == "tutorial.md":
        script += f"hushkube image load {nginx_stand_in(tmp_path)}\n"
    if page == "guides/application.md":
        script += f"hushkube image load {image_file(tmp_path, 'busybox:1.37')}\n"
    if page == "guides/simulation.md":
        script += f'PATH="$PATH":{Path(program("kube-scheduler")).parent}\n'
    expected = {}
    for number, (language, text) in enumerate(blocks(page)):
        if language == "sh":
            output = tmp_path / f"{number}.out"
            template = IN_ANOTHER_TERMINAL if text.startswith("hushkube up") else "{{ {commands} }} >{output} 2>&1\n"
            script += template.format(commands=text, output=shlex.quote(str(output)))
        elif language == "text":
            expected[output] = text.splitlines()
    folders = [Path(sys.executable).parent, *(Path(program(name)).parent for name in ("kubectl", "helm", "curl"))]
    variables = {"HOME": str(tmp_path), "PATH": os.pathsep.join([*map(str, folders), os.defpath])}
    variables["HUSHKUBE_REGISTRIES"] = os.environ["HUSHKUBE_REGISTRIES"]
    done = subprocess.run([*ISOLATED, "bash", "-c", script], cwd=ROOT, env=variables, capture_output=True, timeout=280)
    transcript = "\n".join(f"{path.name}:\n{path.read_text()}" for path in sorted(tmp_path.glob("*.out")))
    assert done.returncode == 0, f"{done.stderr}\n{transcript}"
    assert expected
    for output, lines in expected.items():
        assert [line for line in lines if not matches(line, output.read_text())] == [], transcript


def test_the_python_of_the_operator_guide(hushkube_fresh_cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    code = next(text for language, text in blocks("guides/operator.md") if language == "python")
    names = {}
    exec(code, names)
    names["test_a_site_has_one_replica_by_default"](hushkube_fresh_cluster)
    assert hushkube_fresh_cluster.list("sites")


def test_the_python_of_the_page_on_autoscaling():
    [code] = [text for language, text in blocks("reference/usage.md") if language == "python"]
    assert "assert" in code
    exec(code, {})


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {name}#{anchor}")
    assert broken == []


def test_every_source_file_that_the_internals_name_exists():
    text = (ROOT / "CONTRIBUTING.md").read_text() + (ROOT / "docs/internals/architecture.md").read_text()
    named = set(re.findall(r"`((?:\w+/)+\w+\.py)`", text))
    assert len(named) > 20
    tops = ROOT, ROOT / "src/hushkube"
    assert [name for name in named if not any((top / name).exists() for top in tops)] == []
