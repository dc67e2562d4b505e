"""What a column's name says about whether its numbers are labels or measurements."""

import re
from enum import IntEnum

_ROW_NAMES = re.compile(r"|unnamed \d+( \d+)?|row ?(names?|labels|num(ber)?)|(index )?level 0")
_ID_WORDS = {"id", "uuid", "guid", "identifier"}
_SUBJECTS = {
    *("name", "sku", "account", "gene", "probe", "sample", "subject", "respondent", "participant", "patient"),
    *("customer", "user", "student", "person", "individual", "item", "object", "site", "station", "plot", "store"),
    *("seqn", "mrn", "isbn", "zip", "zipcode", "postcode", "fips", "phone"),
}
_NUMBERINGS = {"#", "no", "nr", "num", "number", "code", "key", "index", "idx", "row", "obs", "case", "record"}
_NUMBERINGS |= {"observation", "serial", "seq", "order", "invoice", "employee", "member"}
_QUANTITIES = {
    *("%", "age", "year", "years", "dose", "income", "salary", "price", "cost", "revenue", "sales", "spend", "amount"),
    *("balance", "height", "weight", "mass", "length", "width", "depth", "area", "volume", "population", "pop"),
    *("temperature", "temp", "pressure", "speed", "duration", "distance", "score", "easting", "northing"),
}
_NEARNESS = dict.fromkeys(("distance", "dist", "dissimilarity", "evalue"), "distance") | dict.fromkeys(
    ("similarity", "sim", "identity", "pident", "fident", "ani", "aai", "score", "bitscore", "weight", "correlation"),
    "similarity",
)
_NEARNESS |= dict.fromkeys(("probability", "cosine", "jaccard", "tanimoto"), "similarity")
_DATES = {"date", "datetime", "timestamp", "dob", "created", "updated"}
_TIMES = {"time", "ts", "epoch", "at"}


class Heading(IntEnum):
    """From the least like an id to the most."""

    QUANTITY = 0  # age, price
    PLAIN = 1
    NUMBERING = 2  # no, index or pmid; but NO is a gas, and lipid no id
    SUBJECT = 3  # patient, sample_no
    KEY = 4  # storeID
    ID = 5
    ROW_NAMES = 6  # what pandas and R write above their own


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|[#%]", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [name]


def classify(name: str) -> Heading:
    words = _words(name)
    first, last = words[0], words[-1]
    if _ROW_NAMES.fullmatch(" ".join(words)) or re.fullmatch(r"\.\.\.\d+", name):
        return Heading.ROW_NAMES
    if words == ["id"]:
        return Heading.ID
    if _ID_WORDS & {first, last} or (last.endswith("id") and last[:-2] in _SUBJECTS | _NUMBERINGS):
        return Heading.KEY
    if first in _SUBJECTS and set(words[1:]) <= {"name", *_NUMBERINGS}:
        return Heading.SUBJECT
    if last in _NUMBERINGS or last.endswith("id"):
        return Heading.NUMBERING
    return Heading.PLAIN if _QUANTITIES.isdisjoint(words) else Heading.QUANTITY


def names_a_date(name: str, or_time: bool) -> bool:
    words = _words(name)
    return bool((_DATES | _TIMES if or_time else _DATES) & {words[0], words[-1]})


def nearness(name: str) -> str | None:
    """Whether a pair's score is headed as a "distance" or as a "similarity". A cosine distance is a distance."""
    return min((_NEARNESS[word] for word in _words(name) if word in _NEARNESS), default=None)


def stem(name: str) -> str:
    """What PC1 and PC2 have in common."""
    return re.sub(r"[\d.]+", "", name)
