"""The findings that deliveries of release 0.2.0 stored."""

import json

import sqlalchemy
from sqlmodel import Session

from forgebot.forges.model import Place
from forgebot.services.findings import answers, ledger, records
from forgebot.services.findings.model import Scope
from forgebot.store import migrate


def test_they_keep_their_ids_and_dismissals_and_the_count_goes_on():
    old = {"severity": "major", "file": "a", "line": 1, "text": "", "reason": ""}
    findings = {
        "F1": old | {"id": "F1", "title": "Meant so", "was_fixed": False, "dismissed_by": "alice"},
        "F2": old | {"id": "F2", "title": "Mended", "was_fixed": True, "dismissed_by": None},
    }
    state = json.dumps({"pull": {"number": 2}, "findings": findings}).encode()
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.begin() as connection:
        migrate.upgrade(connection, "0010")
        insert = "INSERT INTO delivery_loops (id, thread_id, began_at, state) VALUES (?, ?, ?, ?)"
        connection.exec_driver_sql(insert, [("d", "t", 1, state), ("e", "t", 2, b'{"pull": null}')])
        migrate.upgrade(connection)
        known = records.load(Session(connection), "t", Place(repo_id="1", kind="pull", number=2))
    engine.dispose()
    given = [{"file": "a", "title": title} for title in ("Meant so", "Another")]
    answer = answers.read(json.dumps({"findings": given}))
    report, _ = ledger.record(known, answer, ledger.View(commit="c"), Scope())
    assert [each.id for each in (*report.new, *report.fixed)] == ["F3", "F2"]
    assert report.still_open == ()
