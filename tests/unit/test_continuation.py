"""Where a later attempt goes on, and when it gets a clean folder."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.core.events import Ended
from guild_raytune.core.scalars import OUTPUT, Scalar
from guild_raytune.core.states import Fault, Reset, State
from guild_raytune.metrics.readings import Reading
from guild_raytune.metrics.sources.printed import Printed
from guild_raytune.runner import earlier_files
from guild_raytune.runner.continuation import steps_kept
from guild_raytune.runner.read_watch import ReadWatch
from guild_raytune.search.outcome import Circumstances, decide

LAYOUTS = [
    "epoch {e} loss: {v}",
    "Epoch [{e}/900] | loss={v}",
    '{{"global_step": {e}, "loss": {v}}}',
    "fold 0 ep{e} loss {v}",
    "Epoch: 3 iter: {e} loss: {v}",
]


def read(layout, epochs):
    text = "".join(layout.format(e=epoch, v=1 / (epoch + 1)) + "\n" for epoch in epochs)
    return [s for s in Printed(["loss"], None, ()).read(text, 0) if s.name == "loss"]


@given(st.sampled_from(LAYOUTS), st.integers(1, 30), st.integers(0, 30), st.booleans())
def test_the_scripts_counters_say_where_it_goes_on(layout, done, saved, has_read):
    (first,) = read(layout, [min(saved, done)])
    assert steps_kept(read(layout, range(done)), first, has_read) == min(saved, done)


@pytest.mark.parametrize(
    ("value", "has_read", "kept"), [(0.4, True, 2), (0.4, False, 0), (0.9, True, 0)]
)
@pytest.mark.parametrize("counters", [(), (("epoch", 0),)])
def test_without_counters_that_move_its_reading_decides(value, has_read, kept, counters):
    earlier = [Scalar("loss", v, 0, counters=counters) for v in (0.9, 0.5)]
    assert (
        steps_kept(earlier, Reading(OUTPUT, "loss", value, 0, counters=counters), has_read) == kept
    )


def test_only_reading_a_file_counts(tmp_path):
    paths = [tmp_path / name for name in ("log", "replaced", "state")]
    for path in paths:
        path.write_text("text")
    watch = ReadWatch(paths)
    with paths[0].open("a") as log:
        log.write("more")
    paths[1].unlink()
    assert paths[2].exists()
    assert not watch.has_read
    paths[2].read_text()
    assert watch.has_read
    watch.close()


def test_setting_aside_leaves_the_source_and_can_be_undone(tmp_path):
    run, output = tmp_path / "run", tmp_path / "shared/0123abcd"
    names = ["src/net.py", "src/made.txt", "out/events.out.tfevents.1", "../shared/0123abcd/model"]
    for name in names:
        (run / name).parent.mkdir(parents=True, exist_ok=True)
        (run / name).write_text(name)
    aside = earlier_files.SetAside(run, ["src/net.py"], [output], "first")
    aside.move()
    assert [(run / name).exists() for name in names] == [True, False, False, False]
    assert not output.exists()
    assert not list(run.rglob("*.tfevents.*"))
    (run / names[1]).write_text("newer")
    aside.bring_back()
    assert [(run / name).read_text() for name in names] == [names[0], "newer", *names[2:]]


@pytest.mark.parametrize(
    ("ended", "known", "state", "reset"),
    [
        (Ended(1, reset=Reset.FILES), {}, State.WAITING, Reset.FILES),
        (Ended(1, reset=Reset.FILES), {"retries": 1}, State.WAITING, None),
        (Ended(1, reset=Reset.FILES), {"is_known_error": True}, State.FAILED, None),
        (Ended(1, reset=Reset.ALL), {"is_pruned": True}, State.PRUNED, None),
        (Ended(1, None, Fault.CANNOT_RESUME, reset=Reset.ALL), {}, State.WAITING, Reset.ALL),
        (Ended(1, None, Fault.CANNOT_RESUME, reset=Reset.ALL), {"refusals": 3}, State.FAILED, None),
    ],
)
def test_a_clean_folder_is_the_last_resort(ended, known, state, reset):
    outcome = decide(ended, Circumstances(**known))
    assert (outcome.state, outcome.reset) == (state, reset)
