"""What names say. The words are plain English and common habits, and none is taken from one schema."""

import re
from functools import lru_cache
from typing import NamedTuple

from ruleroute.model.names import words as words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What marks a column as holding a key: any key, or one of that name.
ID_MARKERS = _set("id fk pk sk ref uuid guid uid oid")
KEY_MARKERS = _set("key code cd number num no nr nbr slug")
# Of x in the pair x_id and x_type.
DISCRIMINATORS = _set("type kind class classname model table entity contenttype")
ANYTHING = _set("object entity")
FOREIGN_SYSTEMS = _set(
    """external ext remote legacy foreign upstream third partner imported provider stripe paypal braintree google
    github gitlab facebook twitter slack salesforce hubspot shopify zendesk jira aws azure apple okta ldap saml sso
    crm erp discord telegram whatsapp gmail microsoft bitbucket gitea gcp twilio sendgrid mailchimp intercom xero
    quickbooks plaid youtube spotify bot unix oauth oidc"""
)
TECHNICAL_PREFIXES = _set("t tb tbl tab table dim d fact f lkp lu ref m mst")
TECHNICAL_SUFFIXES = _set("t tb tbl tab table dim lkp lu mst")
# They add nothing to what a table's name says of its rows, as in order_header.
GENERAL = _set(
    """address enum enm lookup dimension static type header hdr head master main base info data def definition list
    entry record detail meta metadata entity"""
)
# What tells two references to one table apart.
QUALIFIERS = _set(
    """from to source src target dest dst destination left right old new higher lower first last latest current
    previous prev next start begin end default primary secondary main other parent child root original by"""
)
PREPOSITIONS = _set("in on at of for")
# With such a column, a table may have several rows for one id.
VERSIONED = _set("version revision rev valid effective")
ORDINALS = _set("line item seq sequence position ordinal revision version")
OWN_TABLE = _set("parent super")
OWN_TABLE_PERHAPS = _set(
    """previous prev next predecessor successor root ancestor replyto inreplyto duplicateof mergedinto replaced
    replaces superseded supersedes original master duplicate inresponseto sameas inverse"""
)
# As in alias_of and merged_into.
OF_ANOTHER = _set("of from into")
SUPERIORS = _set("manager mgr supervisor boss reportsto")
STAFF_ROLES = SUPERIORS | _set("rep representative agent clerk")
PERSON_ROLES = _set(
    """author owner creator editor assignee approver reviewer reporter sender recipient receiver uploader inviter
    invitee publisher curator teacher operator moderator modifier updater submitter requester follower admin actor
    by responsible sponsor student patron patient accountant applicant participant host guest contact user"""
)
# What is kept in a table of files, and the names of such tables, likeliest first.
PICTURES = _set("avatar icon logo thumbnail thumb banner cover image img picture photo background favicon file pdf")
FILES = (*"image media medium asset file attachment upload photo picture blob document".split(),)
# The tables that such roles stand for, likeliest first.
STAFF = ("employee", "emp", "staff", "user", "person")
PEOPLE = (*"user usr person employee emp staff member account editor participant identity principal".split(),)
# What a table of people has a column for.
OF_PEOPLE = _set("password email username login firstname lastname surname fullname nickname")
# In the name of a table that links others.
LINKING = _set("l x to has and link lnk map mapping rel relation xref join assoc")
# In the name of one whose pairs are a state, and no events.
BONDS = _set("member membership assignment subscription follow follower favorite favourite like tagging watcher")
COPIES = _set("archive archived history hist old backup bak copy tmp temp audit log snapshot staging stg")
# Tables whose rows outlive those that they tell of.
GONE = _set("del deleted removed erased purged retired unregistered tombstone")
LOGS = COPIES | GONE | _set("redirect changelog databasechangelog auditlog trail cache")
RECORDS = _set("event version stat statistic metric queue trend usage activity")
# Tables of work in progress, of what is computed again at will, or of a tool's own books.
WORKING = _set(
    """job task run execution pending outbox checkpoint session lease lock daily aggregated aggregation summary rollup
    counter result cached derived materialized lookup index idx change sent view download export logging migration
    schemaversion legacy deprecated deletion hi hst"""
)
# Of those words, these are as often what a business is about.
_OF_BUSINESS = _set("task run session lease result view change export event version activity")
COUNTERS = _set("version revision rev generation sequence seq position rank order index step round")
TIMES = _set("at date time timestamp datetime")
FLAGS = _set("is has can allow enable use show nb num max min")
AMOUNTS = _set(
    """amount amt price cost total subtotal quantity qty count fee tax weight height width length size duration age
    salary rate percent percentage stock volume distance bytes seconds minutes hours days capacity"""
)
CATEGORIES = _set("status state type kind category level priority stage phase mode role gender tier severity method")
IDENTIFIERS = ID_MARKERS | KEY_MARKERS | _set("email username login handle token sku isbn ean barcode serial hash name")
OPEN_ENDED = _set("name title description comment comments note notes text label city country url path")
EARLY = _set("start started starts begin from created opened ordered order issued hired hire birth first placed")
LATE = _set(
    "end ended ends finish finished to until updated modified closed shipped delivered due expires expiry completed "
    "last"
)

_NOT_IDS = _set(
    """grid paid void acid laid said maid raid uuid guid valid invalid unpaid prepaid repaid hybrid liquid solid rapid
    fluid android monkey turkey casino"""
)
_THINGS = _set(
    """tree fee worker server folder cluster container order number filter layer trigger parameter header color
    counter transfer identifier handler browser error sensor connector monitor generator runner chapter banner cover"""
)
_PAST = _set("sent paid read seen done sold")
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "media": "medium", "criteria": "criterion"}
_PLURALS = (
    ("ies", "y"),
    ("ves", "f"),
    ("ves", "fe"),
    ("ices", "ex"),
    ("ices", "ix"),
    ("ses", "sis"),
    ("ci", "cus"),
    ("ae", "a"),
    ("es", ""),
    ("s", ""),
)


def squashed(name: str) -> str:
    """Equal for order_line, OrderLine and orderline."""
    return "".join(words(name))


def singulars(word: str) -> set[str]:
    """The word, and all that it may be the plural of."""
    endings = (*_IRREGULAR.items(), *_PLURALS)
    return {word} | {word.removesuffix(end) + one for end, one in endings if word.endswith(end) and len(word) > 2}


@lru_cache(maxsize=1 << 16)
def spellings(table: str) -> frozenset[str]:
    """How a column might name the table."""
    *first, last = words(table) or ("",)
    if first and last.isdigit():  # a second version has its first one's name
        return spellings("_".join(first)) | {"".join(first) + last}
    heads = {"".join(first), "".join(word if word.endswith("ss") else word.removesuffix("s") for word in first)}
    return frozenset(head + ending for head in heads for ending in singulars(last))


def says(name: str, vocabulary: frozenset[str]) -> bool:
    """A name without word breaks may end in the word, or start with it."""
    parts = words(re.sub("(?i)account", "", name))  # which is no count
    glued = (len(word) > 3 and (parts[0].endswith(word) or parts[0].startswith(word)) for word in vocabulary)
    return not vocabulary.isdisjoint(parts) or (len(parts) == 1 and any(glued))


def abbreviates(short: str, name: str) -> bool:
    """As dept does department."""
    letters = iter(squashed(name))
    return short[:1] in (word[0] for word in words(name)) and all(letter in letters for letter in short)


def shortens(short: str, word: str) -> bool:
    """As org does organisation, dept department and grp group."""
    if not 2 < len(short) < len(word) - 1 or not short.isalpha():
        return short != word and short == word[:1] + re.sub("[aeiou]", "", word[1:]) and len(short) > 2
    if word.startswith(short):
        return True
    letters = iter(word)
    rest = short[3:] if word.startswith(short[:3]) else short[1:]
    return short[0] == word[0] and not re.search("[aiou]|e.", rest) and all(letter in letters for letter in short)


def initials(terms: tuple[str, ...]) -> str:
    return "".join(term[0] for term in terms)


def is_log(table: str) -> bool:
    """Whether its rows may tell of what has happened, and outlive what they tell of."""
    return any(not singulars(word).isdisjoint(LOGS | RECORDS) for word in words(table))


def does_without(table: str, *, is_bound: bool = False) -> bool:
    """Whether a table of that name often has no keys on purpose. `is_bound`: its structure ties it to other tables."""
    is_glued = re.search("history|logentr|logmess|auditing", squashed(table))
    said = {one for word in words(table) for one in singulars(word)} - (_OF_BUSINESS if is_bound else frozenset())
    return bool(is_glued) or not said.isdisjoint(LOGS | RECORDS | WORKING)


def is_stamp(column: str) -> bool:
    """Whether it may say when a row was written, or by whom."""
    return any(word.startswith(("creat", "updat", "insert", "modif", "add")) for word in words(column))


def is_milestone(column: str) -> bool:
    """Whether it is a time, such as sent_at, that may not have come yet."""
    *first, last = words(column) or ("",)
    is_past = bool(first) and (first[-1].endswith("ed") or first[-1] in _PAST)
    return last in ("at", "on", "date", "time") and is_past and not is_stamp(column)


def is_agent(stem: tuple[str, ...]) -> bool:
    """As in buyer or auditor, but also in folder."""
    return (
        stem[-1].endswith(("er", "or", "ee"))
        and stem[-1] not in _THINGS
        and stem[-1] not in COUNTERS | QUALIFIERS | CATEGORIES
    )


class Parts(NamedTuple):
    """billing_address_id has the stem (billing, address) and the marker id."""

    stem: tuple[str, ...]
    marker: str


def split(parts: tuple[str, ...], markers: frozenset[str] = ID_MARKERS | KEY_MARKERS) -> Parts:
    while len(parts) > 1 and parts[-1].isdigit():
        parts = parts[:-1]
    if len(parts) > 2 and parts[-2:] in (("id", "fk"), ("fk", "id"), ("ptr", "id")):
        parts = (*parts[:-2], "id")
    if len(parts) > 1 and parts[-1] not in markers and parts[-2].endswith("id") and parts[:-1] != ("id",):
        turned = split((parts[-1], *parts[:-1]), markers)  # user_id_from is from_user_id
        if turned.marker == "id":
            return turned
    if parts and parts[-1] in markers:
        return Parts(parts[1:-1] if parts[0] == "fk" else parts[:-1], parts[-1])
    if len(parts) > 1 and parts[0] in ("id", "fk"):
        return Parts(parts[1:], parts[0])
    if not parts or parts[-1] in _NOT_IDS:
        return Parts(parts, "")
    for marker in ("uuid", "guid", "id", "key", "code", "number", "no"):
        if parts[-1].endswith(marker) and len(parts[-1]) > len(marker) + (1 if marker == "id" else 2):
            return Parts((*parts[:-1], parts[-1].removesuffix(marker)), marker)
    return Parts(parts, "")
