"""A published version, through MLflow's own loader. `test_server.py` compares it with a server."""

import numpy as np
import pandas as pd
import pytest

import maskfront
from maskfront.errors import UserError
from maskfront_workloads.tasks.own_data import ExactMatch
from tests.serving import fronts
from tests.serving.fronts import SUDOKU, load_pyfunc, swept, usual_points

pytestmark = pytest.mark.usefixtures("home")
SHUFFLE = "shuffle ABCDEFGH"


def test_the_alias_chooses_the_point_and_any_usual_input_is_taken(tmp_path):
    points, tiny = usual_points()[:5], maskfront.load("tiny", device="cpu", dtype="float32")
    maskfront.publish(swept(tmp_path / "sweep", points), allow_unconfirmed=True)

    def expected(trial):
        return [tiny.generate(prompt, points[trial].recipe).text for prompt in (SUDOKU, SHUFFLE)]

    model, prompts, usual = (
        load_pyfunc("puzzles@recommended"),
        [SUDOKU, SHUFFLE],
        expected(fronts.RECOMMENDED),
    )
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    frames = [pd.DataFrame({"question": prompts}), pd.DataFrame({"messages": chats})]
    for data in (prompts, np.array(prompts), chats, *frames):
        assert model.predict(data) == usual
    for data in (SUDOKU, chats[0], {"messages": chats[0]}):
        assert model.predict(data) == usual[:1]
    assert model.predict(SUDOKU, params={"max_tokens": 3}) == [usual[0][:3]]
    assert model.predict(SUDOKU, params={"stop": ["2"]}) == ["1"]
    with pytest.warns(UserWarning, match="Not as in the sweep: temperature"):
        model.predict(SUDOKU, params={"temperature": 1.0})
    with pytest.raises(UserError, match=r"row 1: .*cannot read"):
        model.predict([SUDOKU, "?"])

    with pytest.warns(UserWarning, match="puzzles:4 is not confirmed"):
        assert load_pyfunc("puzzles@fastest").predict(prompts) == expected(fronts.RISKY) != usual
    assert load_pyfunc("puzzles/1", model_config={"point": "best"}).predict(prompts) == expected(fronts.BEST)


def test_a_frames_columns_fill_the_template(tmp_path):
    (data := tmp_path / "items.csv").write_text("kind,text,answer\nshuffle,ABCDEFGH,A\n")
    task = ExactMatch(data=str(data), template="{kind} {text}")
    maskfront.publish(swept(tmp_path / "sweep", usual_points()[:1], task=task), apply_prompt=True)
    model, frame = load_pyfunc("puzzles@recommended"), pd.read_csv(data)
    assert model.predict(frame[["kind", "text"]]) == model.predict(SHUFFLE, params={"apply_prompt": False})
    with pytest.raises(UserError, match="row 0: inputs: the template has no field 'answer'"):
        model.predict(frame)
