"""When a sign-in is renewed, and how no session loses a token to another.

Many servers take a refresh token only once, and end the whole sign-in if it comes a second time.
So a renewal holds the sign-in's lock from reading that token until the next one is on disk, and
whoever waited for the lock reads again and finds the work done. Before the token is spent, the
attempt is written down, which shows that the answer can be stored too.

The access token is never thrown away, since only its server knows whether it still works. The
refresh token is, but only when the server says that it is dead. The pauses are kept in the file,
so they hold for all sessions together.
"""

import contextlib
import os
import time
from collections.abc import Callable

from goosepen.base.errors import Refused
from goosepen.helpers.logins import store
from goosepen.helpers.logins.agent_file import AgentFile
from goosepen.helpers.logins.model import Answer, Ended, Failed, Issuer, Login, Tokens
from goosepen.policy.hosts import Kept

# In seconds.
EARLY = 60.0  # before a token expires, or half of its life if that is less
AFTER_FAILURE = 5.0
AFTER_FORCED = 30.0  # or a server that refuses every token would cause a renewal for each request

Refresh = Callable[[Issuer, str], Tokens]


class Renewal:
    def __init__(
        self, kept: Kept, refresh: Refresh, clock: Callable[[], float] = time.time
    ) -> None:
        self._kept, self._refresh, self._clock = kept, refresh, clock
        self._file = AgentFile(kept.file, kept.audience) if kept.file else None
        self._unsaved: tuple[Login, Login] | None = None  # what is on disk, and what should be

    def current(self, refused: str | None = None) -> Answer:
        """The token to send. `refused` is one that a server has just turned down."""
        login = None
        try:
            login = self._read()
            if login and (self._unsaved or self._is_due(login, refused)):
                with store.locked(self._kept.folder):
                    login = self._caught_up(self._read())
                    if login and self._is_due(login, refused):
                        return self._renew(login, refused)
        except Refused as error:
            login = self._unsaved[1] if login and self._unsaved else login
            return Answer(login.tokens.access if login else "", trouble=str(error))
        if login is None:
            is_signed_out = self._file or os.path.lexists(store.path(self._kept.folder))
            return Answer("" if is_signed_out else None)
        return Answer(login.tokens.access, trouble=login.trouble if login.tokens.refresh else "")

    def save(self) -> None:
        """A last try, for tokens that could not be stored."""
        if self._unsaved:
            with contextlib.suppress(Refused), store.locked(self._kept.folder):
                self._caught_up(self._read())

    def _read(self) -> Login | None:
        login = self._file.read() if self._file else store.read(self._kept.folder)
        return login if login and login.audience == self._kept.audience else None

    def _write(self, login: Login) -> None:
        if self._file:
            self._file.write(login)
        else:
            store.write(self._kept.folder, login)

    def _is_due(self, login: Login, refused: str | None) -> bool:
        tokens, now = login.tokens, self._clock()
        if not tokens.refresh or (login.trouble and 0 <= now - login.tried < AFTER_FAILURE):
            return False
        if tokens.access == refused and not 0 <= now - login.forced < AFTER_FORCED:
            return True
        early = min(EARLY, (tokens.expires - tokens.received) / 2)
        return bool(tokens.expires) and now >= tokens.expires - early

    def _renew(self, login: Login, refused: str | None) -> Answer:
        old = login.tokens
        self._write(login := login.replace(tried=self._clock(), trouble=""))
        try:
            new = self._refresh(login.issuer, old.refresh)
        except Ended as error:
            ended = login.replace(tokens=old.replace(refresh=""), trouble=str(error))
            self._write(ended)
            return Answer(old.access)
        except Failed as error:
            self._write(login.replace(tried=self._clock(), trouble=str(error)))
            return Answer(old.access, trouble=str(error))
        store.checked(login.replace(tokens=new))
        forced = self._clock() if old.access == refused else 0
        new = new.replace(refresh=new.refresh or old.refresh)
        self._unsaved = (login, login.replace(tokens=new, tried=0, forced=forced))
        self._caught_up(login)
        return Answer(new.access, renewed=True)

    def _caught_up(self, stored: Login | None) -> Login | None:
        """New tokens stay in memory until they are on disk, or the user has replaced them."""
        if self._unsaved and stored and stored.tokens == self._unsaved[0].tokens:
            self._write(stored := self._unsaved[1])
        self._unsaved = None
        return stored
