"""Schedules from Python, and the package's stubs."""

import ast
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ranks import on_threads

import tutti

STAR = """
allreduce star {
  copy input to output
  if rank == 0 {
    for peer in 1..size { reduce output from peer }
    for peer in 1..size { send output to peer }
  } else {
    send output to 0
    recv output from 0
  }
}
"""


def test_a_schedule_from_a_string_a_file_or_the_library_runs(tmp_path):
    path = tmp_path / "star.tutti"
    path.write_text(STAR)
    knomial = tutti.Schedule.load("allreduce/knomial").with_parameters(radix=3)

    def body(world):
        for schedule in (tutti.Schedule.parse(STAR), tutti.Schedule.load(path), knomial):
            world.use(schedule)
            values = np.ones(5)
            world.allreduce(values)
            assert (values == 3).all()
            assert world.last_call().schedule == schedule.name
        assert world.last_call().parameters == "radix=3"
        world.use_rules("allreduce")
        assert "rules" in world.prepare().allreduce(values).reason

    on_threads(3, body)


def test_it_is_checked_costed_and_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-a star.tutti").write_text(STAR)
    from_file = tutti.Schedule.load("-a star.tutti")
    monkeypatch.chdir("/")
    for star in (tutti.Schedule.parse(STAR), from_file):
        assert star.check(ranks=range(2, 5))["sizes"] == [2, 3, 4]
        assert [row["total_messages"] for row in star.cost(ranks=[3, 5], bytes=8, ranks_per_host=2)] == [4, 8]
        picture = star.draw(ranks=3)
        assert ElementTree.fromstring(picture._repr_svg_()).tag.endswith("svg")
    picture.save(tmp_path / "star.svg")
    assert (tmp_path / "star.svg").read_text() == picture.svg
    tree = tutti.Schedule.load("bcast/knomial")
    assert [tree.with_parameters(radix=k).cost(ranks=16, bytes=8)[0]["rounds"] for k in (2, 4)] == [4, 2]
    binary = tutti.Schedule.load("bcast/knomial:radix=2")
    trees = (binary, binary.with_parameters(radix=16))
    assert [tree.cost(ranks=16, bytes=8)[0]["rounds"] for tree in trees] == [4, 1]


def test_faults_are_explained():
    with pytest.raises(tutti.ScheduleError, match="text.tutti:1"):
        tutti.Schedule.parse("allreduce broken { sned output to 0 }")
    stuck = tutti.Schedule.parse(STAR.replace("for peer in 1..size { send output to peer }", ""))
    with pytest.raises(tutti.ScheduleError, match="recv output from 0"):
        stuck.check(ranks=2)
    assert 'class="fault"' in stuck.draw(ranks=2).svg
    with pytest.raises(tutti.ArgumentError, match="--rnaks"):
        stuck.cost(rnaks=2)


def test_the_stubs_name_what_the_module_has_and_all_of_it_is_documented():
    stubs = ast.parse(Path(tutti.__file__).with_name("_core.pyi").read_text())
    classes = [node for node in stubs.body if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
    assert {node.name for node in classes} == {name for name in vars(tutti._core) if name[0].isupper()}
    for node in classes:
        members = {name: member for name, member in vars(getattr(tutti._core, node.name)).items() if name[0] != "_"}
        declared = {entry.name for entry in node.body if isinstance(entry, ast.FunctionDef)}
        declared |= {entry.target.id for entry in node.body if isinstance(entry, ast.AnnAssign)}
        assert declared - {"__init__"} == set(members)
        for name in members:
            assert getattr(getattr(tutti._core, node.name), name).__doc__.rstrip().endswith("."), name
