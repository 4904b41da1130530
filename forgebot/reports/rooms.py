"""Whether rooms are in use at all."""

from sqlmodel import Session, select

from forgebot.store.room_tables import RoomRow

_ANY = select(RoomRow.id).limit(1)


def exist(db: Session) -> bool:
    return db.exec(_ANY).first() is not None
