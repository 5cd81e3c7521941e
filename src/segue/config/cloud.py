"""Settings for a provider that signs in through its cloud."""

from typing import Any

from msgspec import Struct

from segue.core.secret import Secret


class Cloud(Struct, frozen=True, kw_only=True):
    """What is left out is found as the cloud's own tools find it."""

    token: Any = None
    """A function, plain or async, that returns a bearer token; or its `module:name`."""

    region: str | None = None
    profile: str | None = None
    access_key_id: Secret | None = None
    secret_access_key: Secret | None = None
    session_token: Secret | None = None
    """These five are for AWS."""

    project: str | None = None
    location: str | None = None
    credentials: Any = None
    """These three are for Google. The last is the path of a key file, or a credentials object of google-auth."""

    def __repr__(self) -> str:
        return f"Cloud({', '.join(name for name in self.__struct_fields__ if getattr(self, name) is not None)})"
