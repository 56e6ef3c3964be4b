import pytest

from roost_scheduler.api.credentials import hide


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://host/m.tgz?code=SECRET&jwt=SECRET", "https://host/m.tgz?code=REDACTED&jwt=REDACTED"),
        ("https://host/m.tgz?download=true&sig=SECRET", "https://host/m.tgz?download=true&sig=REDACTED"),
        ("s3://bucket/date=2027/model", "s3://bucket/date=2027/model"),
    ],
)
def test_every_value_in_a_query_is_hidden_unless_it_only_chooses_a_file(uri, shown):
    assert hide(uri) == shown
