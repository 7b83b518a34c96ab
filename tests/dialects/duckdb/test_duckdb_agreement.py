"""With only the DDL, the embedded engine finds in a file what PostgreSQL finds."""

import pytest
from hypothesis import settings

from agreed_files import assert_drawn_projects_agree, assert_types_agree
from agreement import embedded
from drawn_files import is_read_alike, projects

pytestmark = pytest.mark.any_version


def test_every_type_takes_the_same_texts_and_makes_the_same_values_equal(unicode_db, work):
    assert_types_agree(unicode_db, work, embedded, lambda kind, text: is_read_alike(text, unicode_db.version))


def test_drawn_schemas_rules_and_dirty_rows_get_the_same_findings(unicode_db, work):
    drawn = projects(lambda kind, text: is_read_alike(text, unicode_db.version))
    assert_drawn_projects_agree(unicode_db, work, drawn, settings().max_examples // 5)
