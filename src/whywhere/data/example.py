"""The bundled example: Pima Indians Diabetes, 768 rows.

Credit: National Institute of Diabetes and Digestive and Kidney Diseases; donated to the UCI repository by Vincent
Sigillito, 1990; Smith, Everhart, Dickson, Knowler and Johannes (1988). This copy comes from the MIT-licensed Python
package `faraway` 0.0.6, with the columns renamed.
"""

from pathlib import Path

import pandas as pd

PIMA_PATH = Path(__file__).with_name("pima.csv")


def pima() -> pd.DataFrame:
    """Return the table as published. Zero means missing in glucose, blood_pressure, skin_fold, insulin and bmi.

    >>> ww.pima().shape
    (768, 9)
    """
    return pd.read_csv(PIMA_PATH)
