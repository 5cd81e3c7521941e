"""The settings for a provider that signs in through its cloud, in place of a key."""

from typing import Any

from msgspec import Struct

from segue.core.secret import Secret


class Cloud(Struct, frozen=True, kw_only=True):
    """How to sign in to a cloud. For a setting that is left out, Segue looks where the cloud's own tools look."""

    token: Any = None
    """For any provider: a function, plain or async, that returns a bearer token. It may be given as `module:name`."""

    # For AWS.
    region: str | None = None
    profile: str | None = None
    """The name of a profile in the AWS config and credentials files."""
    access_key_id: Secret | None = None
    secret_access_key: Secret | None = None
    session_token: Secret | None = None
    """The token that comes with a temporary key pair."""

    # For Google.
    project: str | None = None
    location: str | None = None
    """A region, or one of `global`, `us` and `eu`."""
    credentials: Any = None
    """The path of a key file, or a credentials object from google-auth."""

    def __repr__(self) -> str:
        """Name the settings that are given, but hide their values, which may be secret."""
        given_names = [name for name in self.__struct_fields__ if getattr(self, name) is not None]
        return f"Cloud({', '.join(given_names)})"
