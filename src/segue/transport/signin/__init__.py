"""Signs in to a provider with credentials that expire, in place of a key."""

from segue.config.settings import Config, Provider
from segue.transport.signin.token_function import SignIn

__all__ = ["SignIn", "create_sign_in"]


def create_sign_in(cloud: str | None, name: str, provider: Provider, config: Config) -> SignIn | None:
    """Make the sign-in for a provider, or return None if a key is the only way in.

    Args:
        cloud: The cloud that the provider's format belongs to: `aws`, `google` or None.
        name: The provider's name.
        provider: The provider's settings.
        config: The whole config, for its proxy and certificate authorities.
    """
    # Each cloud's module is imported only when it is needed, to keep start-up short.
    if cloud == "aws":
        from segue.transport.signin.aws import AwsSignIn

        return AwsSignIn(name, provider, config)
    if cloud == "google":
        from segue.transport.signin.google import GoogleSignIn

        return GoogleSignIn(name, provider, config)
    if provider.cloud.token:
        return SignIn(name, provider, config)
    return None
