from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.errors import UserError
from maskfront.records.folder import SweepFolder
from tests.records.sweeps import searched_trials


@given(st.lists(st.one_of(st.none(), st.tuples(st.integers(0, 5), st.sampled_from(["running", "failed"])))))
def test_the_trials_read_back_whenever_the_journal_is_folded(tmp_path_factory, steps):
    folder, trials = SweepFolder(tmp_path_factory.mktemp("sweep")), []
    for step in steps[:12]:
        if step is None:
            folder.write_trials(trials)
        else:
            number = min(step[0], len(trials))
            trials[number : number + 1] = [replace(searched_trials(6)[number], status=step[1])]
            folder.write_trial(trials[number])
        assert SweepFolder(folder.path).trials() == trials


@pytest.mark.parametrize(
    ("text", "complaint"), [("", "is damaged"), ("[]", "is damaged"), ('{"format": 99}', "has format 99")]
)
def test_a_journal_entry_that_cannot_be_read_is_named(tmp_path, text, complaint):
    folder = SweepFolder(tmp_path)
    folder.write_trial(searched_trials(2)[0])
    (tmp_path / "journal" / "00000.json").write_text(text)
    with pytest.raises(UserError, match=f"journal/00000.json {complaint}"):
        folder.trials()
