"""The statsmodels adapter."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import whywhere as ww
from tests.support.models import make_people, score_table


@pytest.mark.filterwarnings("ignore")
def test_predict_matches_results_of_each_family():
    frame, margin, y = make_people()
    frame = frame.assign(pay=np.log(frame.pay), word=np.where(y, "yes", "no"), grade=np.digitize(margin + y, [0, 1]))
    design, counts = sm.add_constant(frame[["age", "pay"]]), frame.grade * frame.index.map(lambda index: index % 4)
    multinomial, text_target = (
        smf.mnlogit("grade ~ age", frame),
        smf.glm("word ~ age", frame, family=sm.families.Binomial()),
    )
    for model, target, options in (
        (multinomial, "grade", {}),
        (text_target, "word", {"positive": "no"}),  # the first level, which statsmodels takes as a success
        (sm.NegativeBinomial(counts, design), "counts", {}),
    ):
        fitted = model.fit(disp=0)
        study = ww.Study(frame.assign(counts=counts).iloc[:, ::-1], target, model=fitted, **options)
        np.testing.assert_allclose(study.test_rows.predictions, fitted.predict(), atol=1e-9)
    unnamed = sm.OLS(margin, design.to_numpy()).fit()
    np.testing.assert_allclose(score_table(frame[["age", "pay"]], margin, model=unnamed).predictions, unnamed.predict())
    with pytest.raises(ww.InputError, match=r"missing value.*'age'"):
        score_table(frame[["age", "pay"]].assign(age=frame.age.where(y == 1)), margin, model=unnamed)
