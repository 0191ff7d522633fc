import pickle

import pytest

from backsearch import BackSearchClient, ConfigurationError, as_of, current_as_of, sample_archive
from backsearch._block.block import current_block, on_block_start


def options():
    settings = current_block().settings
    return type(settings.web), settings.clock, settings.pins


def test_inner_blocks_and_other_processes_inherit_the_options():
    client = BackSearchClient(archive=sample_archive())
    expected = BackSearchClient, True, {"profile": "Not available."}
    with as_of("2026-02-01", web=client, clock=True, pins={"profile": "Not available."}) as run:
        with as_of("2026-01-01", web=False, clock=False):
            assert options() == expected
        sent = pickle.dumps(run.bind(options))
    assert pickle.loads(sent)() == expected


def test_an_inner_block_may_add_a_pin_but_not_change_one_of_a_strict_block():
    inner = as_of("2026-01-01", pins={"profile": {"date_arg": "end"}, "news": "None."})
    with as_of("2026-02-01", pins={"profile": "No."}), inner:
        assert options()[2] == {"profile": "No.", "news": "None."}
    with as_of("2026-02-01", pins={"profile": "No."}, strict=False), inner:
        assert options()[2] == {"profile": {"date_arg": "end"}, "news": "None."}


@pytest.mark.parametrize(
    "bad", [{"web": "wikipedia"}, {"clock": "2026-01-01"}, {"pins": ["prices"]}, {"pins": {"prices": None}}]
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(ConfigurationError, match=next(iter(bad))):
        as_of("2026-01-01", **bad)


def test_a_block_that_fails_to_start_does_not_stay_in_force():
    def refuse(block):
        raise ConfigurationError("No.")

    on_block_start.append(refuse)
    try:
        with pytest.raises(ConfigurationError), as_of("2026-01-01"):
            pass
    finally:
        on_block_start.remove(refuse)
    assert current_as_of() is None
