"""The values of the `note` column in the coefficient and direction tables."""

# Collinearity and term selection.
DEPENDENT = "dependent on other columns"
ABSORBS_DEPENDENT = "includes the effect of dependent columns"
NEARLY_DEPENDENT = "nearly dependent on other columns"
OVER_TERM_LIMIT = "left out: too many terms"
NO_VARIATION = "constant, or too few rows at each level"

# Terms with no finite coefficient or standard error.
SEPARATES_ALONE = "separates the outcome"
SEPARATES_JOINTLY = "separates the outcome, with other columns"
NO_EVENTS = "too few rows above zero"
SINGLE_ROW = "rests on a single row"

# Reasons for an inconclusive verdict.
NO_EFFECT = "no clear effect in the model"
CORRELATED_SIGN = "the sign depends on closely related columns"
NOT_COMPARED = "no drivers to compare with"
