"""Regular expressions that classify column names. A caller acts on a match only if the column's values support it."""

import re

# Alternations of single words, for `contains_word` and the patterns below.
ID_WORDS = r"id|uid|uuid|guid|key|rowid|identifier"
SERIAL_WORDS = r"no|nr|num|number|index|idx|row|code"  # these also name measurements
INDIVIDUAL_WORDS = (
    r"subject|subj|patient|person|individual|participant|respondent|customer|cust|client|user|member|account|student|"
    r"employee|player|applicant|borrower|donor|mrn|animal|rat|mouse|dog|pig|cow|chick"
)
UNIT_WORDS = (
    r"site|store|shop|firm|company|hospital|clinic|cent(er|re)|batch|plot|machine|device|sensor|station|product"
)
CATEGORY_WORDS = (
    r"region|state|province|county|country|district|municipality|city|town|zone|location|zip|zipcode|postal|postcode|"
    r"type|category|sector|industry|department|channel|status|reason"
)
TIME_WORDS = r"t|date|datetime|timestamp|time|hour|day|week|month|quarter|year|yr|period|doy|yday|datum|fecha|jour"
RANK_WORDS = r"rank|ranking|position|place|placing|standing|percentile"
QUANTITY_WORDS = r"of|per|by|in|to|n|count|total|age|x|y|lat|latitude|long|longitude|coord|dose|score"

# Patterns of whole names, for `matches_name`.
ID_NAME = f"(.* )?({ID_WORDS})|id .*"
SERIAL_NAME = f"(.* )?({SERIAL_WORDS})"
NUMBER_SUFFIX_NAME = r".*(no|nr|num|number|cod|code)"  # provnum or branch_no
# Subject, patient_no, USUBJID or id, but not customer_type or days_as_customer.
INDIVIDUAL_NAME = (
    f"{ID_WORDS}|{INDIVIDUAL_WORDS}|.*({INDIVIDUAL_WORDS}) ?({ID_WORDS}|{SERIAL_WORDS}|name|ref)|pat(id|no|nr)"
)
PERSON_NAME = (
    f"{INDIVIDUAL_NAME}|"
    r"(.* )?(name|surname|username|e?mail|phone|address|doctor|physician|agent|owner|author|driver|teacher|manager)"
)
# A location or a class, whose levels recur in new rows.
CATEGORY_NAME = f"(.* )?({CATEGORY_WORDS})( ?({ID_WORDS}|{SERIAL_WORDS}|name|fips?))?"
# A name under which numbers are labels.
CODE_NAME = f"{ID_NAME}|(.* )?code|({INDIVIDUAL_WORDS}|{UNIT_WORDS}|{CATEGORY_WORDS})( ?({ID_WORDS}|{SERIAL_WORDS}))?"
# n_children or visits, but not the n_stage of a tumour.
COUNT_NAME = (
    r"(n|nb|num|number|no of) (?!stage).+|"
    r"(.* )?(counts?|visits|claims|children|kids|accidents|admissions|defects|goals|orders|purchases|calls|days|nights)"
)
# day, week_number or order_date, but not days_since_order or year_built.
TIME_NAME = f"({TIME_WORDS})( ?({SERIAL_WORDS}))?|day of year|.* (date|datetime|timestamp)"


def split_name(name: object) -> list[str]:
    """Split `name` into lower-case words, whether it is written customer_id, CustomerId or customerID."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def contains_word(name: object, *alternations: str) -> bool:
    """Return whether a word of `name` matches one of `alternations`, in the singular or the plural."""
    return any(re.fullmatch(f"({'|'.join(alternations)})s?", word) for word in split_name(name))


def matches_name(name: object, *patterns: str) -> bool:
    """Return whether the words of `name`, joined by spaces, match one of `patterns` in full."""
    return bool(re.fullmatch("|".join(patterns), " ".join(split_name(name))))
