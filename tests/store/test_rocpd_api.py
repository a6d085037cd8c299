import sqlite3
import uuid

import pytest

from rocterm.store import rocpd
from rocterm.store.rocpd import SchemaKind, Status, StoreError
from tests.store import jobs
from tests.store.files import query, read_frame, record

GUID = str(uuid.UUID(int=1))
NAMES = (
    *("SUCCESS", "ERROR", "ERROR_INVALID_ARGUMENT", "ERROR_SQL_ERROR", "ERROR_SQL_INVALID_ENGINE"),
    *("ERROR_SQL_INVALID_SCHEMA_KIND", "ERROR_SQL_SCHEMA_NOT_FOUND", "ERROR_SQL_SCHEMA_PERMISSION_DENIED"),
)


def test_the_statuses_have_rocpds_numbers():
    assert [rocpd.get_status_name(code) for code in range(8)] == [f"ROCPD_STATUS_{name}" for name in NAMES]
    assert len({rocpd.get_status_string(code) for code in range(8)} - {None}) == 8
    assert {
        lookup(code) for lookup in (rocpd.get_status_name, rocpd.get_status_string) for code in (-1, 8)
    } == {None}


def test_the_schema_loads_and_states_the_version():
    connection = sqlite3.connect(":memory:")
    for kind in SchemaKind:
        connection.executescript(rocpd.load_schema(kind, GUID))
    metadata = dict(connection.execute("SELECT tag, value FROM rocpd_metadata"))
    connection.close()
    assert (metadata["schema_version"], metadata["guid"]) == (str(rocpd.get_version_triplet().major), GUID)
    assert rocpd.get_version() == (3, 0, 0)


def test_each_error_status_can_be_provoked(tmp_path):
    (tmp_path / "rocpd_tables.sql").mkdir()
    broken = record(tmp_path / "broken.db", jobs.rank(0))
    query(broken, "DROP TABLE rocterm_queue")
    provocations = [
        lambda: read_frame(tmp_path / "absent.db"),
        lambda: rocpd.load_schema(SchemaKind.TABLES, "'; DROP"),
        lambda: read_frame(broken),
        lambda: rocpd.load_schema(SchemaKind.TABLES, GUID, engine=2),
        lambda: rocpd.load_schema(99, GUID),
        lambda: rocpd.load_schema(SchemaKind.VIEWS, GUID, folders=[tmp_path]),
        lambda: rocpd.load_schema(SchemaKind.TABLES, GUID, folders=[tmp_path]),
    ]
    for status, provoke in zip(list(Status)[1:], provocations, strict=True):
        with pytest.raises(StoreError) as caught:
            provoke()
        assert caught.value.status is status
