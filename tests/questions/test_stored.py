import sqlalchemy as sa

from forgebot.store import migrate

STORE = sa.text(
    "INSERT INTO questions (id, asker, title, detail, options, takes_any_text, asked_at, state, "
    "answer, remark) VALUES (:asker, :asker, '', '', '[]', TRUE, 0, 'open', '', '')"
)


def test_questions_of_release_0_2_keep_their_treatment():
    expected = {"agent": (0, 1), "script": (0, 0), "delivery:d1": (1, 0), "room:r1:a1": (0, 1)}
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        migrate.upgrade(connection, "0004")
        connection.execute(STORE, [{"asker": asker} for asker in expected])
        migrate.upgrade(connection)
        rows = connection.execute(sa.text("SELECT asker, is_binding, pauses_agent FROM questions"))
        found = {asker: tuple(treatment) for asker, *treatment in rows}
    engine.dispose()
    assert found == expected
