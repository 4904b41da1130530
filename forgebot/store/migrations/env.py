"""Runs the migrations on the connection that `forgebot.store.migrate` hands to Alembic."""

from alembic import context

from forgebot.store.columns import Row

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Row.metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
context.run_migrations()
